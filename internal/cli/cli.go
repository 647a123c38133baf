// Package cli is the statemill command.
package cli

import (
	"context"

	"github.com/alecthomas/kong"

	"github.com/statemill/statemill/internal/command"
	"github.com/statemill/statemill/internal/wiring"
	"github.com/statemill/statemill/pkg/schemacache"
)

// globals are the flags that every command takes.
type globals struct {
	wiring.DataDir
	Server string `placeholder:"URL" help:"The statemill server (default: the one running on this data folder)."`
	Token  string `placeholder:"TOKEN" help:"Token for the server (default: the local server's admin token)."`
}

type grammar struct {
	Globals globals `embed:""`

	Serve   serveCmd   `cmd:"" group:"Running" help:"Run all three stages in one process, with NATS built in."`
	Show    showCmd    `cmd:"" group:"Running" help:"Render one state file as JSON state, with no server."`
	Schemas schemasCmd `cmd:"" group:"Running" help:"Fill and inspect the schema cache."`

	Push  pushCmd  `cmd:"" group:"Writing" help:"Send a state file to a workspace."`
	Adopt adoptCmd `cmd:"" group:"Writing" help:"Take the platform's current state as a workspace's head."`

	Versions versionsCmd `cmd:"" group:"Reading" help:"List a workspace's versions, newest first."`
	Get      getCmd      `cmd:"" group:"Reading" help:"Print a version's JSON state."`

	Status statusCmd `cmd:"" group:"Operating" help:"Show the queues, and where each workspace is."`
	Failed failedCmd `cmd:"" group:"Operating" help:"List the jobs that were given up."`
	Retry  retryCmd  `cmd:"" group:"Operating" help:"Resume a stopped workspace, skip a version, or run failed jobs again."`

	schemaCommands
	backfillCommands
	historyCommands
	adminCommands

	Version    versionCmd    `cmd:"" group:"Installing" help:"Print this program's version."`
	Completion completionCmd `cmd:"" group:"Installing" help:"Print the line that turns on a shell's completion."`
}

// Main runs the command and returns its exit code.
func Main() int {
	var root grammar
	return command.Main("statemill", "Turn raw Terraform state into JSON state, and publish both.", &root,
		kong.Bind(&root.Globals), kong.PostBuild(answerShell), kong.Vars{"listen": wiring.DefaultListen, "log_format": "text"})
}

// localSchemas opens the schema cache directly, with no server.
func (g *globals) localSchemas(ctx context.Context, storage wiring.Storage) (*schemacache.Cache, error) {
	blobs, err := storage.OpenBlobs(ctx, g.DataDir)
	if err != nil {
		return nil, err
	}
	return storage.Schemas(blobs), nil
}
