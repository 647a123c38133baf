// Package notify is the stage that tells people's tools about events, by calling webhooks or by
// answering a request for them. No other stage waits for it.
package notify

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/loop"
	"github.com/statemill/statemill/internal/helpers/retry"
	"github.com/statemill/statemill/internal/query/inspect"
	"github.com/statemill/statemill/internal/query/loader"
	"github.com/statemill/statemill/internal/query/status"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/ledger"
	"github.com/statemill/statemill/internal/store/queue/worker"
	"github.com/statemill/statemill/internal/store/record"
)

// Config is what a Notifier needs.
type Config struct {
	Ledger  *ledger.Ledger
	Catalog *catalog.Catalog
	Loader  *loader.Loader
	Workers *worker.Pool
	Log     *zap.Logger
	// PublicURL starts the links to the web page.
	PublicURL string
}

// Notifier is safe for many goroutines and many processes.
type Notifier struct {
	Config
	// Retry spaces the calls for one event, and GiveUpAfter ends them.
	Retry       retry.Policy
	GiveUpAfter time.Duration

	status  *status.Reader
	history *inspect.Reader
	client  *http.Client
	// changed tells Run that this process has made or deleted a webhook.
	changed loop.Signal
}

// New returns a notifier.
func New(config Config) *Notifier {
	reader := status.New(config.Ledger, config.Catalog)
	return &Notifier{
		Config: config, Retry: retry.Policy{First: time.Second, Max: time.Hour}, GiveUpAfter: 24 * time.Hour,
		status: reader, history: inspect.New(config.Catalog, config.Loader, reader, config.Log), client: newClient(), changed: loop.NewSignal(),
	}
}

// describe counts a version's changes only now, so that a server that nobody listens to never does.
func (n *Notifier) describe(ctx context.Context, e record.Event) (_ api.Event, err error) {
	data := api.EventData{Workspace: e.Workspace, Reason: e.Reason, Message: e.Message, Link: n.PublicURL + "/"}
	if e.Type != record.WebhookTest {
		data.Link += "ui/workspaces/" + e.Workspace.String()
	}
	if v := e.Version; v != nil {
		data.Link += "/diff?to=" + url.QueryEscape(v.ID)
		data.Version = &api.EventVersion{
			ID: v.ID, Serial: v.Serial, Time: v.Time, Live: v.Live(), Source: status.DescribeSource(v.Source), RunID: v.RunID,
			Author: status.DescribeAuthor(v.Author), Labels: v.Labels, Fidelity: e.Fidelity, Resources: e.Resources,
		}
		data.Changes, data.ChangesUnknown, err = n.count(ctx, *v)
	}
	return api.Event{ID: e.ID, Type: string(e.Type), Timestamp: e.Time, Data: data}, err
}

func (n *Notifier) count(ctx context.Context, brief record.Version) (_ *api.Counts, unknown string, _ error) {
	v, err := n.Catalog.Version(ctx, brief.Workspace, brief.ID)
	var before *record.Version
	if v != nil {
		before, err = n.status.Previous(ctx, *v)
	}
	switch {
	case catalog.IsDamage(err):
		return nil, catalog.DescribeDamage(err), nil
	case err != nil:
		return nil, "", err
	case v == nil:
		return nil, "the version has been deleted", nil
	default:
		return n.history.Count(ctx, before, *v)
	}
}
