package cli

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/statemill/statemill/internal/cli/quickstart"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/server/wiring"
)

// MainByName runs the stage that the program is named after, and returns its exit code. Under any
// other name it is Main. A release therefore holds one file, with a link for each stage.
func MainByName() int {
	name := strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe")
	for _, stage := range []command.Program{wiring.IngestProgram, wiring.RenderProgram, wiring.PublishProgram, wiring.IndexProgram} {
		if stage.Name == name {
			quickstart.Undo()
			return stage.Main()
		}
	}
	return Main()
}
