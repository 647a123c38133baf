package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

type versionCmd struct{}

func (*versionCmd) Help() string { return example("statemill version") }

// The go command stamps the version from the module's tag or commit.
func (*versionCmd) Run(console *command.Console) error {
	version := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok {
		version = info.Main.Version
	}
	_, err := fmt.Fprintf(console.Out, "statemill %s (%s, %s/%s; storage format %d, event format %d)\n",
		version, runtime.Version(), runtime.GOOS, runtime.GOARCH, record.Format, events.Format)
	return err
}
