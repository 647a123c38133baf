package status

import (
	"context"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// View describes the versions of one workspace, from one reading of its cursor.
type View struct {
	catalog   *catalog.Catalog
	workspace events.Workspace
	cursor    record.Cursor
	published bool
}

// View returns a view of a workspace.
func (r *Reader) View(ctx context.Context, ws events.Workspace) (View, error) {
	patterns, _, err := r.ledger.PublishPatterns().Get(ctx)
	if err != nil {
		return View{}, err
	}
	cursor, _, err := r.ledger.Cursor(ws).Get(ctx)
	return View{catalog: r.catalog, workspace: ws, cursor: cursor, published: patterns.Match(ws)}, err
}

// Describe adds to a record how far the version has got.
func (w View) Describe(ctx context.Context, v record.Version) (api.Version, error) {
	result, err := w.catalog.Render(ctx, v)
	if err != nil {
		return api.Version{}, err
	}
	var receipt *record.Receipt
	if v.Live() {
		receipt, err = w.catalog.Receipt(ctx, v)
	}
	return api.Version{
		Workspace: v.Workspace, ID: v.ID, Number: v.Number, Serial: v.Serial, Lineage: v.Lineage, Time: v.Time,
		Size: v.Size, SHA256: v.SHA256, MD5: v.MD5, Encrypted: v.Encrypted, Source: DescribeSource(v.Source), RunID: v.RunID, Pins: v.Pins,
		Live: v.Live(), Render: describeRender(result), Publish: w.describePublish(v, receipt), Position: catalog.Position(v),
	}, err
}

// DescribeSource returns a source as the API shows it.
func DescribeSource(s record.Source) api.Source {
	return api.Source{Kind: api.SourceKind(s.Kind), ID: s.ID}
}

func describeRender(result *record.Render) api.Render {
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

func (w View) describePublish(v record.Version, receipt *record.Receipt) api.Publish {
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
