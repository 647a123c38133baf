// Package adopt takes the platform's current state as a workspace's head.
package adopt

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/terraform/platform"
	"github.com/statemill/statemill/pkg/events"
)

// Plan is what an adoption would do.
type Plan struct {
	// Current is the platform's version, and Locked is set if someone may be about to replace it.
	Current platform.Version
	Locked  bool
	// Abandoned has the versions that were waiting, and would never be published.
	Abandoned []api.Version

	server    *client.Client
	source    *platform.Client
	workspace events.Workspace
}

// NewPlan only reads.
func NewPlan(ctx context.Context, server *client.Client, source *platform.Client, ws events.Workspace) (*Plan, error) {
	remote, err := source.Workspace(ctx, ws.Org, ws.Name)
	if err != nil {
		return nil, fmt.Errorf("%s on %s: %w", ws, source.Host(), err)
	}
	current, found, err := source.Current(ctx, remote)
	if err != nil || !found {
		return nil, cmp.Or(err, fmt.Errorf("%s has no state on %s, so there is nothing to adopt; its first apply through the backend can be published as it is", ws, source.Host()))
	}
	// One workspace on the platform must not become two here. Adopting into the other spelling
	// instead would leave the backend address that the user has in mind with no state.
	spellings, err := server.Names(ctx, pattern.AnyCase(ws.String()))
	if err != nil {
		return nil, err
	}
	if len(spellings) > 0 && !slices.Contains(spellings, ws) {
		return nil, fmt.Errorf("the platform ignores case, and statemill already has this workspace as %s. Run `statemill adopt %[1]s`, and use that name in the backend's address", spellings[0])
	}
	waiting, err := server.Waiting(ctx, ws)
	return &Plan{Current: current, Locked: remote.Lock.Held, Abandoned: waiting, server: server, source: source, workspace: ws}, err
}

// Run makes the platform's version the head.
func (p *Plan) Run(ctx context.Context) (api.Written, error) {
	return p.server.Adopt(ctx, p.workspace, p.Current.ID, p.Current.RunID, func() (io.Reader, error) {
		return p.source.Download(ctx, p.Current.Raw, math.MaxInt64-1) // The server enforces its own limit on the size.
	})
}
