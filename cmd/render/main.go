// Command render runs statemill's render stage alone, on an outside NATS server.
package main

import (
	"os"

	"github.com/statemill/statemill/internal/server/wiring"
)

func main() { os.Exit(wiring.RenderProgram.Main()) }
