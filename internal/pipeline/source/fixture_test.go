package source_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/pipeline/source"
	"github.com/statemill/statemill/internal/server/servertest"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

var epoch = time.Date(2019, 3, 4, 5, 6, 7, 0, time.UTC)

type fixture struct {
	*servertest.Server
	t     *testing.T
	store *client.Retrying
}

func newFixture(t *testing.T) fixture {
	t.Parallel()
	server := servertest.New(t)
	store, err := server.Client.Retrying(t.Context(), t.Logf)
	ledgertest.Must(t, err)
	return fixture{server, t, store}
}

func state(serial int) []byte { return ledgertest.State("one", uint64(serial), "text") }

func (f fixture) list(from source.Source) []*source.Item {
	f.t.Helper()
	items, err := from.List(f.t.Context())
	ledgertest.Must(f.t, err)
	return items
}

// load imports items with one worker, so that calls come in a known order.
func (f fixture) load(items []*source.Item) error {
	importer := &source.Importer{Store: f.store, Workers: 1, Done: func(*source.Item) {}}
	if err := importer.MarkPresent(f.t.Context(), items); err != nil {
		return err
	}
	return importer.Load(f.t.Context(), items)
}

func (f fixture) importAll(from source.Source) []*source.Item {
	f.t.Helper()
	items := f.list(from)
	ledgertest.Must(f.t, f.load(items))
	return items
}

func (f fixture) stored(it *source.Item) api.Version {
	f.t.Helper()
	v, err := f.Client.Version(f.t.Context(), it.Workspace, it.StoredAs)
	ledgertest.Must(f.t, err)
	return v
}

// outcomes lists each item's outcome or, for one that was skipped, the reason.
func outcomes(items []*source.Item) (all []string) {
	for _, it := range items {
		if it.Outcome == source.Skipped {
			all = append(all, it.Err.Error())
		} else {
			all = append(all, string(it.Outcome))
		}
	}
	return all
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func requireError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}
