package register_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/register"
	"github.com/statemill/statemill/internal/store/streams"
	"github.com/statemill/statemill/pkg/events"
)

const shortLease = 200 * time.Millisecond

var network = events.Workspace{Org: "acme", Name: "network"}

type cursorRegister = register.Register[record.Cursor]

func storedCursor(t *testing.T, stored cursorRegister) record.Cursor {
	t.Helper()
	cursor, _, err := stored.Get(t.Context())
	ledgertest.Must(t, err)
	return cursor
}

func acquire(t *testing.T, stored cursorRegister, length time.Duration) (*register.Lease[record.Cursor], error) {
	t.Helper()
	cursor, rev, err := stored.Get(t.Context())
	ledgertest.Must(t, err)
	lease, err := register.Acquire(t.Context(), stored, cursor, rev, length)
	if err == nil {
		t.Cleanup(lease.Stop)
	}
	return lease, err
}

func wantError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func awaitLoss(t *testing.T, lease *register.Lease[record.Cursor]) {
	t.Helper()
	ledgertest.Eventually(t, "the lease's context ends", func() bool { return lease.Context().Err() != nil })
	wantError(t, "the context's cause", context.Cause(lease.Context()), register.ErrLeaseLost)
	wantError(t, "Check", lease.Check(), register.ErrLeaseLost)
}

func TestALeaseHasOneHolderUntilItIsReleased(t *testing.T) {
	t.Parallel()
	stored := ledgertest.New(t).Ledger.Registers.Cursor(network)
	lease, err := acquire(t, stored, time.Hour)
	ledgertest.Must(t, err)
	ledgertest.Must(t, lease.Check())
	_, err = acquire(t, stored, time.Hour)
	wantError(t, "a second worker", err, register.ErrLeaseHeld)
	_, err = register.Acquire(t.Context(), stored, record.Cursor{}, 0, time.Hour)
	wantError(t, "a worker that read the register before the first", err, streams.ErrConflict)

	ledgertest.Must(t, lease.Release(t.Context(), func(c *record.Cursor, owned bool) { c.Rebuilt = owned }))
	if got := storedCursor(t, stored); got != (record.Cursor{Rebuilt: true}) {
		t.Errorf("after the release, the cursor is %+v", got)
	}
	awaitLoss(t, lease)
	_, err = acquire(t, stored, time.Hour)
	ledgertest.Must(t, err)
}

func TestALeaseIsRenewedPastItsFirstEnd(t *testing.T) {
	t.Parallel()
	l := ledgertest.New(t).Ledger
	// On a busy machine a short lease can be lost for good reason, so each try has a longer one.
	for length := shortLease; length < time.Minute; length *= 4 {
		stored := register.New[record.Cursor](l.Registers, record.NewID(""))
		lease, err := acquire(t, stored, length)
		ledgertest.Must(t, err)
		firstEnd := storedCursor(t, stored).LeaseEnd
		ledgertest.Eventually(t, "the first end has passed", func() bool { return time.Now().After(firstEnd) })
		_, err = acquire(t, stored, length)
		if lease.Check() == nil {
			wantError(t, "a second worker", err, register.ErrLeaseHeld)
			return
		}
	}
	t.Error("no lease outlasted its first end")
}

func TestALeaseThatRanOutGoesToAnotherWorker(t *testing.T) {
	t.Parallel()
	stored := ledgertest.New(t).Ledger.Registers.Cursor(network)
	lease, err := acquire(t, stored, shortLease)
	ledgertest.Must(t, err)
	lease.Stop()
	ledgertest.Eventually(t, "another worker gets the lease", func() bool {
		_, err := acquire(t, stored, time.Hour)
		return err == nil
	})
	want := storedCursor(t, stored)
	want.InDoubt = true
	err = lease.Release(t.Context(), func(c *record.Cursor, owned bool) { c.InDoubt = !owned })
	wantError(t, "the first worker's release", err, register.ErrLeaseLost)
	if got := storedCursor(t, stored); got != want {
		t.Errorf("the cursor is %+v, want %+v", got, want)
	}
}

func TestAWorkerDoesNotRenewALeaseThatWasTakenOver(t *testing.T) {
	t.Parallel()
	stored := ledgertest.New(t).Ledger.Registers.Cursor(network)
	lease, err := acquire(t, stored, shortLease)
	ledgertest.Must(t, err)
	theirs := record.Cursor{Owner: "another", LeaseEnd: time.Date(2999, 1, 1, 0, 0, 0, 0, time.UTC)}
	ledgertest.Must(t, stored.Update(t.Context(), func(c *record.Cursor) {
		*c = theirs
	}))
	awaitLoss(t, lease)
	if got := storedCursor(t, stored); got != theirs {
		t.Errorf("the cursor is %+v, want %+v", got, theirs)
	}
}

func TestALeaseIsLostWhenItsRenewalsFail(t *testing.T) {
	t.Parallel()
	env := ledgertest.New(t)
	lease, err := acquire(t, env.Ledger.Registers.Cursor(network), shortLease)
	ledgertest.Must(t, err)
	env.Conn.Close()
	awaitLoss(t, lease)
}
