// Package status works out where each version is, and why, from the catalog and the ledger.
package status

import (
	"context"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// Reader only reads.
type Reader struct {
	ledger  *ledger.Ledger
	catalog *catalog.Catalog
}

// New returns a reader.
func New(l *ledger.Ledger, c *catalog.Catalog) *Reader { return &Reader{ledger: l, catalog: c} }

// Find returns the version with an ID, which may be api.Latest, or nil if there is none.
func (r *Reader) Find(ctx context.Context, ws events.Workspace, id string) (*catalog.Version, error) {
	if id != api.Latest {
		return r.catalog.Version(ctx, ws, id)
	}
	head, err := r.ledger.Head(ctx, ws)
	if err != nil {
		return nil, err
	}
	return r.latest(ctx, ws, head)
}

func (r *Reader) latest(ctx context.Context, ws events.Workspace, head ledger.Head) (*catalog.Version, error) {
	if head.Version != nil {
		return head.Version, nil
	}
	for v, err := range r.catalog.Versions(ctx, ws, "") {
		return &v, err
	}
	return nil, nil
}

// View describes the versions of one workspace, from one reading of its cursor.
type View struct {
	catalog   *catalog.Catalog
	cursor    ledger.Cursor
	published bool
}

// View returns a view of a workspace.
func (r *Reader) View(ctx context.Context, ws events.Workspace) (View, error) {
	patterns, _, err := r.ledger.Published().Get(ctx)
	if err != nil {
		return View{}, err
	}
	cursor, _, err := r.ledger.Cursor(ws).Get(ctx)
	return View{catalog: r.catalog, cursor: cursor, published: patterns.Match(ws)}, err
}

// Describe adds to a record how far the version has got.
func (w View) Describe(ctx context.Context, v catalog.Version) (api.Version, error) {
	result, err := w.catalog.Render(ctx, v)
	if err != nil {
		return api.Version{}, err
	}
	var receipt *catalog.Receipt
	if v.Live() {
		receipt, err = w.catalog.Receipt(ctx, v)
	}
	return api.Version{Version: v, Live: v.Live(), Render: describeRender(result), Publish: w.describePublish(v, receipt)}, err
}

func describeRender(result *catalog.Render) api.Render {
	if result == nil {
		return api.Render{Status: api.RenderPending}
	}
	described := api.Render{
		Status: api.RenderFailed, Fidelity: result.Fidelity, Resources: result.Resources,
		Missing: result.Missing, Reason: result.Reason, Message: result.Message,
	}
	switch {
	case result.HasJSON():
		described.Status = api.Rendered
	case result.Reason == jsonstate.CodeEncrypted, result.Reason == jsonstate.CodeNewerFormat:
		described.Status = api.RenderUnsupported
	}
	return described
}

func (w View) describePublish(v catalog.Version, receipt *catalog.Receipt) api.Publish {
	hold, next := w.cursor.Hold, v.Number == w.cursor.Number+1
	switch {
	case receipt != nil:
		return api.Publish{Status: api.PublishStatus(receipt.Outcome), PlatformID: receipt.PlatformID, WithJSON: receipt.WithJSON, Message: receipt.Note}
	case !v.Live():
		return api.Publish{Status: api.PublishOff}
	case v.Number <= w.cursor.Number:
		return api.Publish{Status: api.PublishSuperseded}
	case !w.published:
		return api.Publish{Status: api.PublishOff}
	case hold == nil, !hold.Stopped && !next:
		return api.Publish{Status: api.PublishQueued}
	case !hold.Stopped:
		return api.Publish{Status: api.PublishWaiting, Reason: hold.Reason, Message: hold.Message}
	case next:
		return api.Publish{Status: api.PublishStopped, Reason: hold.Reason, Message: hold.Message}
	default:
		return api.Publish{Status: api.PublishBlocked, Reason: hold.Reason, Message: "an earlier version is stopped"}
	}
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
		described.Unpublished, described.Hold = latest.Number-min(latest.Number, view.cursor.Number), view.cursor.Hold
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
