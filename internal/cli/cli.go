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

	Push     pushCmd     `cmd:"" group:"Writing" help:"Send a state file to a workspace."`
	Adopt    adoptCmd    `cmd:"" group:"Writing" help:"Take the platform's current state as a workspace's head."`
	Backfill backfillCmd `cmd:"" group:"Writing" help:"Load past versions, and give each of them JSON state."`
	Replay   replayCmd   `cmd:"" group:"Writing" help:"Publish a workspace's history into an empty workspace on the platform."`

	Versions versionsCmd `cmd:"" group:"Reading" help:"List a workspace's versions, newest first."`
	Get      getCmd      `cmd:"" group:"Reading" help:"Print a version's JSON state."`
	Diff     diffCmd     `cmd:"" group:"Reading" help:"Show what changed between two state files or versions."`
	Log      logCmd      `cmd:"" group:"Reading" help:"Show the versions in which a resource changed, and how."`
	Find     findCmd     `cmd:"" group:"Reading" help:"Find the workspaces that have an ID, an ARN, a resource type or a provider."`
	Export   exportCmd   `cmd:"" group:"Reading" help:"Write JSON states to a folder or bucket, or print one resource per line."`

	Status   statusCmd   `cmd:"" group:"Operating" help:"Show the queues, and where each workspace is."`
	Failed   failedCmd   `cmd:"" group:"Operating" help:"List the jobs that were given up."`
	Retry    retryCmd    `cmd:"" group:"Operating" help:"Resume a stopped workspace, skip a version, or run failed jobs again."`
	Rerender rerenderCmd `cmd:"" group:"Operating" help:"Render stored versions again from their raw state."`
	Tokens   tokensCmd   `cmd:"" group:"Operating" help:"Make, list and revoke tokens."`
	Delete   deleteCmd   `cmd:"" group:"Operating" help:"Delete a workspace, or its versions before a date."`
	Verify   verifyCmd   `cmd:"" group:"Operating" help:"Check every record and blob."`
	Recover  recoverCmd  `cmd:"" group:"Operating" help:"Rebuild the ledger from the blob store, after NATS has lost its data."`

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
