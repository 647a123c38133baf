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

	Show    showCmd    `cmd:"" help:"Render one state file as JSON state, with no server."`
	Schemas schemasCmd `cmd:"" help:"Fill and inspect the schema cache."`
}

// Main runs the command and returns its exit code.
func Main() int {
	var root grammar
	return command.Main("statemill", "Turn raw Terraform state into JSON state, and publish both.", &root,
		kong.Bind(&root.Globals))
}

// localSchemas opens the schema cache directly, with no server.
func (g *globals) localSchemas(ctx context.Context, storage wiring.Storage) (*schemacache.Cache, error) {
	blobs, err := storage.OpenBlobs(ctx, g.DataDir)
	if err != nil {
		return nil, err
	}
	return storage.Schemas(blobs), nil
}
