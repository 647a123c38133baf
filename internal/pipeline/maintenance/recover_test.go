package maintenance_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/pipeline/maintenance"
	"github.com/statemill/statemill/internal/store/blobstore/blobtest"
	"github.com/statemill/statemill/internal/store/ledger"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/queue"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/streams"
)

// recover rebuilds the ledger on f.Conn, and opens it if that succeeds.
func (f fixture) recover() (all []maintenance.Recovered, err error) {
	ctx := f.t.Context()
	err = ledger.Rebuild(ctx, f.Conn, f.Catalog, ledgertest.Config, func(l *ledger.Ledger) error {
		return maintenance.Recover(ctx, l, f.Catalog, func(r maintenance.Recovered) { all = append(all, r) })
	})
	if err == nil {
		f.Ledger, err = ledger.Open(ctx, f.Conn, f.Catalog, ledgertest.Config)
	}
	return all, err
}

func TestRecoveryRebuildsTheLedgerFromTheBlobStore(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.addHistory(9)
	halfDeleted := f.addLive(1)
	must(t, f.Catalog.PutTombstone(t.Context(), halfDeleted))
	f.addRender(f.addLive(7))
	head := f.addLive(3) // A forced push lowered the serial.
	published := f.inNewWorkspace(t)
	sent := published.addLive(1)
	published.addRender(sent)
	published.addReceipt(sent, record.Published)

	f.Conn = ledgertest.Connect(t)
	if _, err := ledger.Open(t.Context(), f.Conn, f.Catalog, ledgertest.Config); !errors.Is(err, streams.ErrLost) {
		t.Fatalf("opening an empty NATS server gave %v", err)
	}
	results, err := f.recover()
	must(t, err)
	equal(t, "the results", results, []maintenance.Recovered{
		{Workspace: f.ws, Versions: 3, Restored: 2, Queued: 2, Head: head.ID},
		{Workspace: published.ws, Versions: 1, Restored: 1, Head: sent.ID},
	})
	equal(t, "the head", f.head(), record.Head{Version: &head})
	equal(t, "the ledger", f.ledgerSerials(), []uint64{7, 3})
	equal(t, "the blobs of the half-deleted version", f.keys(halfDeleted.ID), nil)
	equal(t, "in doubt without a receipt", f.cursor().InDoubt, true)
	equal(t, "in doubt with a receipt", published.cursor().InDoubt, false)
	for q, want := range map[queue.Queue]uint64{queue.Live: 0, queue.Recent: 1, queue.Bulk: 1} {
		backlog, err := f.Ledger.Queues.Backlog(t.Context(), q)
		must(t, err)
		equal(t, "jobs in queue "+string(q), backlog.Jobs, want)
	}
	f.wantNoFindings()

	results, err = f.recover()
	must(t, err)
	equal(t, "versions restored by a second run", results[0].Restored+results[1].Restored, 0)
}

func TestServersRefuseToStartUntilARecoveryHasFinished(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.addLive(1)
	later := f.inNewWorkspace(t)
	later.addLive(2)
	f.Conn = ledgertest.Connect(t)
	f.Faults.Inject(blobtest.Fault{Match: later.ws.Name + "/versions/", Stop: true})
	if _, err := f.recover(); !errors.Is(err, blobtest.ErrInjected) {
		t.Fatalf("the interrupted recovery gave %v", err)
	}
	f.Faults.Heal()
	if _, err := ledger.Open(t.Context(), f.Conn, f.Catalog, ledgertest.Config); err == nil || !strings.Contains(err.Error(), "has not finished") {
		t.Errorf("opening a half-recovered ledger gave %v", err)
	}
	_, err := f.recover()
	must(t, err)
	equal(t, "the first ledger", f.ledgerSerials(), []uint64{1})
	equal(t, "the second ledger", later.ledgerSerials(), []uint64{2})
}

func TestRecoveryRefusesTheLedgerOfAnotherBlobStore(t *testing.T) {
	t.Parallel()
	f, other := newFixture(t), newFixture(t)
	f.addLive(1)
	other.addLive(2)
	f.Conn = other.Conn
	if _, err := f.recover(); err == nil || !strings.Contains(err.Error(), "does not belong") {
		t.Errorf("got %v", err)
	}
	equal(t, "the other ledger", other.ledgerSerials(), []uint64{2})
}
