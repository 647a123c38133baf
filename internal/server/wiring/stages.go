package wiring

import (
	"context"

	"github.com/statemill/statemill/internal/helpers/command"
)

// stageSettings is one stage's settings.
type stageSettings interface {
	build(*services) (stage, error)
}

// stageProgram is a program that runs one stage, on an outside NATS server.
type stageProgram[S stageSettings] struct {
	Data     DataDir `embed:""`
	Process  Process `embed:""`
	Settings S       `embed:""`
}

// Run is called by the flag parser.
func (a *stageProgram[S]) Run(ctx context.Context, console *command.Console) error {
	if a.Process.NATSURL == "" {
		return command.Usagef("a stage needs --nats-url or STATEMILL_NATS_URL; `statemill serve` has NATS built in")
	}
	process, err := a.Process.compose(a.Data, console.Err, a.Settings)
	if err != nil {
		return err
	}
	return a.Process.run(ctx, process)
}

// The programs that each run one stage.
var (
	IngestProgram  = newStageProgram[Ingest]("ingest", "statemill's ingest stage: the http backend, persist events and the API.", DefaultListen)
	RenderProgram  = newStageProgram[Render]("render", "statemill's render stage: raw state to JSON state.", "127.0.0.1:8481")
	PublishProgram = newStageProgram[Publish]("publish", "statemill's publish stage: versions to HCP Terraform or Terraform Enterprise.", "127.0.0.1:8482")
	IndexProgram   = newStageProgram[Index]("index", "statemill's index: the inventory that answers find, changes and query.", "127.0.0.1:8483")
)

func newStageProgram[S stageSettings](name, description, listen string) command.Program {
	return command.Program{Name: name, Description: description, Grammar: &stageProgram[S]{}, Options: Options(listen, "json")}
}
