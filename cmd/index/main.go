// Command index runs statemill's index stage alone, on an outside NATS server.
package main

import (
	"os"

	"github.com/statemill/statemill/internal/server/wiring"
)

func main() { os.Exit(wiring.IndexProgram.Main()) }
