// Command statemill is the operator's CLI, and runs the whole pipeline with `serve`. Through a link
// named ingest, render, publish or index, it runs that stage alone.
package main

import (
	"os"

	"github.com/statemill/statemill/internal/cli"
)

func main() { os.Exit(cli.MainByName()) }
