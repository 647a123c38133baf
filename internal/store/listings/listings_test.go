package listings_test

import (
	"slices"
	"testing"
	"time"

	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/blobstore/blobtest"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/listings"
)

func TestAListingIsRememberedUntilAReplicaChangesItsFolder(t *testing.T) {
	t.Parallel()
	env, ctx := ledgertest.New(t), t.Context()
	replica := func(maxAge time.Duration) *blobstore.Store {
		listings := listings.New(env.Faults, maxAge)
		listings.Start(env.Ledger.Registers)
		return blobstore.New(listings)
	}
	reader, writer, forgetful := replica(time.Hour), replica(time.Hour), replica(0)
	expect := func(s *blobstore.Store, q blobstore.Query, lists bool, want ...string) {
		t.Helper()
		passing := make(chan struct{})
		close(passing)
		env.Faults.Inject(blobtest.Fault{Match: "Scan ", Stall: passing})
		got, err := iters.Collect(s.Scan(ctx, q))
		if listed := env.Faults.Heal(); err != nil || listed != lists || !slices.Equal(got, want) {
			t.Errorf("%+v: got %q and %v, and listed: %t; want %q", q, got, err, listed, want)
		}
	}
	all := blobstore.Query{Prefix: "wanted/"}
	for _, key := range []string{"wanted/a-b/1", "wanted/a/1", "wanted/a/2", "wanted/a0/1"} {
		ledgertest.Must(t, writer.Put(ctx, key, nil))
	}
	// Neither a part of the folder, nor a scan that stops early, stands for all of it.
	expect(reader, blobstore.Query{Prefix: "wanted/a/"}, true, "wanted/a/1", "wanted/a/2")
	for range reader.Scan(ctx, all) {
		break
	}
	expect(reader, all, true, "wanted/a-b/1", "wanted/a/1", "wanted/a/2", "wanted/a0/1")
	expect(reader, blobstore.Query{Prefix: "wanted/a/", After: "wanted/a/1"}, false, "wanted/a/2")
	expect(reader, blobstore.Query{Prefix: "wanted/a/", After: "wanted/b"}, false)

	ledgertest.Must(t, writer.Put(ctx, "failed/other", nil))
	expect(reader, blobstore.Query{Prefix: "wanted/a/"}, false, "wanted/a/1", "wanted/a/2")
	ledgertest.Must(t, writer.Delete(ctx, "wanted/a/1"))
	for _, s := range []*blobstore.Store{reader, forgetful, forgetful} {
		expect(s, all, true, "wanted/a-b/1", "wanted/a/2", "wanted/a0/1")
	}
	env.Conn.Close()
	expect(reader, all, true, "wanted/a-b/1", "wanted/a/2", "wanted/a0/1")
}
