// Package status describes workspaces, versions and queues in the API's terms, from the catalog and the ledger.
package status

import (
	"context"
	"fmt"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/pkg/events"
)

// Reader describes what is stored.
type Reader struct {
	ledger  *ledger.Ledger
	catalog *catalog.Catalog
}

// New returns a reader.
func New(l *ledger.Ledger, c *catalog.Catalog) *Reader { return &Reader{ledger: l, catalog: c} }

// ParseRef reads org/name@ID. The ID may be api.Latest.
func ParseRef(text string) (api.Ref, error) {
	name, id, _ := strings.Cut(text, "@")
	ws, err := events.ParseWorkspace(name)
	if err != nil || !record.ValidID(id) {
		return api.Ref{}, fmt.Errorf("%.200q is not a version such as acme/prod@latest", text)
	}
	return api.Ref{Workspace: ws, ID: id}, nil
}

// Find returns the version with an ID, which may be api.Latest. If there is none, the error is api.NotFound's.
func (r *Reader) Find(ctx context.Context, ws events.Workspace, id string) (record.Version, error) {
	var v *record.Version
	var err error
	if id == api.Latest {
		var head ledger.Head
		if head, err = r.ledger.Head(ctx, ws); err == nil {
			v, err = r.latest(ctx, ws, head)
		}
	} else {
		v, err = r.catalog.Version(ctx, ws, id)
	}
	switch {
	case err != nil:
		return record.Version{}, err
	case v != nil:
		return *v, nil
	case id == api.Latest:
		return record.Version{}, api.NotFound("%s has no versions", ws)
	default:
		return record.Version{}, api.NotFound("%s has no version %.80q", ws, id)
	}
}

func (r *Reader) latest(ctx context.Context, ws events.Workspace, head ledger.Head) (*record.Version, error) {
	if head.Version != nil {
		return head.Version, nil
	}
	for v, err := range r.catalog.Versions(ctx, ws, "") {
		return &v, err
	}
	return nil, nil
}

// Workspace describes a workspace. One with nothing in it has neither Latest nor Lock.
func (r *Reader) Workspace(ctx context.Context, ws events.Workspace) (api.Workspace, error) {
	described := api.Workspace{Name: ws}
	head, err := r.ledger.Peek(ctx, ws)
	if err != nil {
		return described, err
	}
	if lock := head.Lock; lock != nil {
		described.Lock = &api.Lock{ID: lock.ID, Who: lock.Who, Operation: lock.Operation, Created: lock.Created}
	}
	latest, err := r.latest(ctx, ws, head)
	if err != nil || latest == nil {
		return described, err
	}
	view, err := r.View(ctx, ws)
	if err != nil {
		return described, err
	}
	if view.published {
		described.Unpublished, described.Hold = latest.Number-min(latest.Number, view.cursor.Number), (*api.Hold)(view.cursor.Hold)
	}
	version, err := view.Describe(ctx, *latest)
	described.Latest = &version
	return described, err
}

// Pipeline describes the queues and streams.
func (r *Reader) Pipeline(ctx context.Context) (status api.Status, err error) {
	for _, queue := range ledger.Queues() {
		backlog, err := r.ledger.Backlog(ctx, queue)
		if err != nil {
			return status, err
		}
		status.Queues = append(status.Queues, backlog)
	}
	if status.Streams, err = r.ledger.Usage(ctx); err != nil {
		return status, err
	}
	status.Failed, err = r.catalog.CountFailures(ctx)
	return status, err
}
