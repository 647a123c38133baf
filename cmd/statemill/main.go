// Command statemill is the operator's CLI, and runs the whole pipeline with `serve`.
package main

import (
	"os"

	"github.com/statemill/statemill/internal/cli"
)

func main() { os.Exit(cli.Main()) }
