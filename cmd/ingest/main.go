// Command ingest runs statemill's ingest stage alone, on an outside NATS server.
package main

import (
	"os"

	"github.com/statemill/statemill/internal/server/wiring"
)

func main() { os.Exit(wiring.IngestProgram.Main()) }
