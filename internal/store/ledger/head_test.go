package ledger_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/statemill/statemill/internal/store/ledger"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/streams"
	"github.com/statemill/statemill/pkg/events"
)

var (
	network = events.Workspace{Org: "acme", Name: "network"}
	storage = events.Workspace{Org: "acme", Name: "storage"}
)

var must = ledgertest.Must

func headOf(t *testing.T, l *ledger.Ledger, ws events.Workspace) ledger.Head {
	t.Helper()
	head, err := l.Head(t.Context(), ws)
	must(t, err)
	return head
}

// nextVersion returns a record that could be the next version.
func nextVersion(head ledger.Head) record.Version {
	v := record.Version{Workspace: network, ID: record.NewID("v-"), Number: 1}
	if head.Version != nil {
		v.Number += head.Version.Number
	}
	return v
}

func TestAHeadHoldsTheLockAndTheVersionTogether(t *testing.T) {
	t.Parallel()
	l, ctx := ledgertest.New(t).Ledger, t.Context()
	if head := headOf(t, l, network); head.Version != nil || head.Lock != nil {
		t.Fatalf("a new workspace has %+v", head)
	}
	must(t, l.SetLock(ctx, headOf(t, l, network), &record.Lock{ID: "a"}))
	v := nextVersion(ledger.Head{})
	must(t, l.Append(ctx, headOf(t, l, network), v))
	if head := headOf(t, l, network); head.Version.ID != v.ID || head.Lock.ID != "a" {
		t.Errorf("after a write under the lock: %+v", head)
	}
	must(t, l.SetLock(ctx, headOf(t, l, network), nil))
	if head := headOf(t, l, network); head.Version.ID != v.ID || head.Lock != nil {
		t.Errorf("after the unlock: %+v", head)
	}
	if head := headOf(t, l, storage); head.Version != nil {
		t.Errorf("another workspace has %+v", head)
	}
}

func TestAnyChangeOutdatesTheHeadsOfOnlyItsOwnWorkspace(t *testing.T) {
	t.Parallel()
	l, ctx := ledgertest.New(t).Ledger, t.Context()
	changes := map[string]func(ledger.Head) error{
		"append": func(h ledger.Head) error { return l.Append(ctx, h, nextVersion(h)) },
		"lock":   func(h ledger.Head) error { return l.SetLock(ctx, h, &record.Lock{ID: "a"}) },
		"unlock": func(h ledger.Head) error { return l.SetLock(ctx, h, nil) },
	}
	for first, win := range changes {
		for second, lose := range changes {
			head := headOf(t, l, network)
			must(t, l.SetLock(ctx, headOf(t, l, storage), nil))
			must(t, win(head))
			if err := lose(head); !errors.Is(err, streams.ErrConflict) {
				t.Errorf("%s after %s: got %v, want a conflict", second, first, err)
			}
		}
	}
}

func TestRacingWritersLoseNothing(t *testing.T) {
	t.Parallel()
	l, ctx := ledgertest.New(t).Ledger, t.Context()
	const writers = 16
	var holders atomic.Int32
	var race sync.WaitGroup
	for i := range writers {
		race.Go(func() {
			err := l.Change(ctx, network, func(h ledger.Head) error {
				if h.Lock != nil {
					return l.Confirm(ctx, h)
				}
				err := l.SetLock(ctx, h, &record.Lock{ID: fmt.Sprint(i)})
				if err == nil {
					holders.Add(1)
				}
				return err
			})
			if err = errors.Join(err, l.Change(ctx, network, func(h ledger.Head) error { return l.Append(ctx, h, nextVersion(h)) })); err != nil {
				t.Error(err)
			}
		})
	}
	race.Wait()
	if holders.Load() != 1 {
		t.Errorf("%d writers got the lock", holders.Load())
	}
	var at ledger.Entry
	for want := range uint64(writers) {
		next, err := l.Next(ctx, network, at.Number, at.Seq)
		if err != nil || next == nil || next.Number != want+1 {
			t.Fatalf("after number %d: %+v, %v", at.Number, next, err)
		}
		at = *next
	}
	if next, err := l.Next(ctx, network, writers, 0); next != nil || err != nil {
		t.Errorf("after the last: %+v, %v", next, err)
	}
}

func TestLockingDoesNotGrowTheLedger(t *testing.T) {
	t.Parallel()
	l := ledgertest.New(t).Ledger
	sizeAfter := func(plans int) uint64 {
		for range plans {
			must(t, l.SetLock(t.Context(), headOf(t, l, network), &record.Lock{ID: "a"}))
			must(t, l.SetLock(t.Context(), headOf(t, l, network), nil))
		}
		usage, err := l.Streams.Usage(t.Context())
		must(t, err)
		return usage[0].Bytes
	}
	// A record's header holds a sequence number, which gains a digit.
	if one, many := sizeAfter(1), sizeAfter(20); many > one+1 {
		t.Errorf("the ledger grew from %d to %d bytes", one, many)
	}
}

func TestAVersionThatTheLedgerLacksIsAnErrorAndNotAnEmptyWorkspace(t *testing.T) {
	t.Parallel()
	env := ledgertest.New(t)
	must(t, env.Catalog.PutVersion(t.Context(), ledgertest.New(t).Append(t, network, ledgertest.State("lineage", 1, "a"))))
	if _, err := env.Ledger.Head(t.Context(), network); !errors.Is(err, streams.ErrLost) {
		t.Errorf("got %v, want ErrLost", err)
	}
}
