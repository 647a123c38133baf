package wiring

import (
	"context"

	"github.com/alecthomas/kong"
	"github.com/nats-io/nats.go"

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
	keys, err := a.Process.Ring()
	if err != nil {
		return err
	}
	log := a.Process.logger(console.Err)
	return a.Process.run(ctx, composition{
		log:     log,
		data:    a.Data,
		keys:    keys,
		connect: func() (*nats.Conn, error) { return a.Process.dial(log) },
		stages:  []stageSettings{a.Settings},
	})
}

func runStageProgram[S stageSettings](name, description, listen string) int {
	return command.Main(name, description, &stageProgram[S]{}, kong.Vars{"listen": listen, "log_format": "json"})
}

// IngestMain runs the ingest program and returns its exit code.
func IngestMain() int {
	return runStageProgram[Ingest]("ingest", "statemill's ingest stage: the http backend, persist events and the API.", DefaultListen)
}

// RenderMain runs the render program and returns its exit code.
func RenderMain() int {
	return runStageProgram[Render]("render", "statemill's render stage: raw state to JSON state.", "127.0.0.1:8481")
}

// PublishMain runs the publish program and returns its exit code.
func PublishMain() int {
	return runStageProgram[Publish]("publish", "statemill's publish stage: versions to HCP Terraform or Terraform Enterprise.", "127.0.0.1:8482")
}

// IndexMain runs the index program and returns its exit code.
func IndexMain() int {
	return runStageProgram[Index]("index", "statemill's index: the inventory that answers find, changes and query.", "127.0.0.1:8483")
}
