package wiring

import (
	"context"

	"github.com/alecthomas/kong"
	"github.com/nats-io/nats.go"

	"github.com/statemill/statemill/internal/cli/command"
)

// builder is one stage's settings.
type builder interface {
	build(context.Context, *services) (stage, error)
}

// alone is a program that runs one stage, on an outside NATS server.
type alone[S builder] struct {
	Data     DataDir `embed:""`
	Process  Process `embed:""`
	Settings S       `embed:""`
}

// Run is called by the flag parser.
func (a *alone[S]) Run(ctx context.Context, console *command.Console) error {
	if a.Process.NATSURL == "" {
		return command.Usagef("a stage needs --nats-url or STATEMILL_NATS_URL; `statemill serve` has NATS built in")
	}
	log := a.Process.logger(console.Err)
	return a.Process.run(ctx, plan{
		log:     log,
		data:    a.Data,
		connect: func() (*nats.Conn, error) { return a.Process.dial(log) },
		stages:  []builder{a.Settings},
	})
}

func mainAlone[S builder](name, description, listen string) int {
	return command.Main(name, description, &alone[S]{}, kong.Vars{"listen": listen, "log_format": "json"})
}

// IngestMain runs the ingest program and returns its exit code.
func IngestMain() int {
	return mainAlone[Ingest]("ingest", "statemill's ingest stage: the http backend, persist events and the API.", DefaultListen)
}

// RenderMain runs the render program and returns its exit code.
func RenderMain() int {
	return mainAlone[Render]("render", "statemill's render stage: raw state to JSON state.", "127.0.0.1:8481")
}

// PublishMain runs the publish program and returns its exit code.
func PublishMain() int {
	return mainAlone[Publish]("publish", "statemill's publish stage: versions to HCP Terraform or Terraform Enterprise.", "127.0.0.1:8482")
}
