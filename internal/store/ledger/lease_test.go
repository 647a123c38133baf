package ledger_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/statemill/statemill/internal/store/ledger"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/record"
)

const shortLease = 200 * time.Millisecond

type cursorRegister = ledger.Register[record.Cursor]

func storedCursor(t *testing.T, register cursorRegister) record.Cursor {
	t.Helper()
	cursor, _, err := register.Get(t.Context())
	must(t, err)
	return cursor
}

func acquire(t *testing.T, register cursorRegister, length time.Duration) (*ledger.Lease[record.Cursor], error) {
	t.Helper()
	cursor, rev, err := register.Get(t.Context())
	must(t, err)
	lease, err := ledger.Acquire(t.Context(), register, cursor, rev, length)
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

func awaitLoss(t *testing.T, lease *ledger.Lease[record.Cursor]) {
	t.Helper()
	ledgertest.Eventually(t, "the lease's context ends", func() bool { return lease.Context().Err() != nil })
	wantError(t, "the context's cause", context.Cause(lease.Context()), ledger.ErrLeaseLost)
	wantError(t, "Check", lease.Check(), ledger.ErrLeaseLost)
}

func TestALeaseHasOneHolderUntilItIsReleased(t *testing.T) {
	t.Parallel()
	register := ledgertest.New(t).Ledger.Cursor(network)
	lease, err := acquire(t, register, time.Hour)
	must(t, err)
	must(t, lease.Check())
	_, err = acquire(t, register, time.Hour)
	wantError(t, "a second worker", err, ledger.ErrLeaseHeld)
	_, err = ledger.Acquire(t.Context(), register, record.Cursor{}, 0, time.Hour)
	wantError(t, "a worker that read the register before the first", err, ledger.ErrConflict)

	must(t, lease.Release(t.Context(), func(c *record.Cursor, owned bool) { c.Rebuilt = owned }))
	if got := storedCursor(t, register); got != (record.Cursor{Rebuilt: true}) {
		t.Errorf("after the release, the cursor is %+v", got)
	}
	awaitLoss(t, lease)
	_, err = acquire(t, register, time.Hour)
	must(t, err)
}

func TestALeaseIsRenewedPastItsFirstEnd(t *testing.T) {
	t.Parallel()
	l := ledgertest.New(t).Ledger
	// On a busy machine a short lease can be lost for good reason, so each try has a longer one.
	for length := shortLease; length < time.Minute; length *= 4 {
		register := ledger.NewRegister[record.Cursor](l, record.NewID(""))
		lease, err := acquire(t, register, length)
		must(t, err)
		firstEnd := storedCursor(t, register).LeaseEnd
		ledgertest.Eventually(t, "the first end has passed", func() bool { return time.Now().After(firstEnd) })
		_, err = acquire(t, register, length)
		if lease.Check() == nil {
			wantError(t, "a second worker", err, ledger.ErrLeaseHeld)
			return
		}
	}
	t.Error("no lease outlasted its first end")
}

func TestALeaseThatRanOutGoesToAnotherWorker(t *testing.T) {
	t.Parallel()
	register := ledgertest.New(t).Ledger.Cursor(network)
	lease, err := acquire(t, register, shortLease)
	must(t, err)
	lease.Stop()
	ledgertest.Eventually(t, "another worker gets the lease", func() bool {
		_, err := acquire(t, register, time.Hour)
		return err == nil
	})
	want := storedCursor(t, register)
	want.InDoubt = true
	err = lease.Release(t.Context(), func(c *record.Cursor, owned bool) { c.InDoubt = !owned })
	wantError(t, "the first worker's release", err, ledger.ErrLeaseLost)
	if got := storedCursor(t, register); got != want {
		t.Errorf("the cursor is %+v, want %+v", got, want)
	}
}

func TestAWorkerDoesNotRenewALeaseThatWasTakenOver(t *testing.T) {
	t.Parallel()
	register := ledgertest.New(t).Ledger.Cursor(network)
	lease, err := acquire(t, register, shortLease)
	must(t, err)
	theirs := record.Cursor{Owner: "another", LeaseEnd: time.Date(2999, 1, 1, 0, 0, 0, 0, time.UTC)}
	must(t, register.Update(t.Context(), func(c *record.Cursor) error {
		*c = theirs
		return nil
	}))
	awaitLoss(t, lease)
	if got := storedCursor(t, register); got != theirs {
		t.Errorf("the cursor is %+v, want %+v", got, theirs)
	}
}

func TestALeaseIsLostWhenItsRenewalsFail(t *testing.T) {
	t.Parallel()
	env := ledgertest.New(t)
	lease, err := acquire(t, env.Ledger.Cursor(network), shortLease)
	must(t, err)
	env.Conn.Close()
	awaitLoss(t, lease)
}
