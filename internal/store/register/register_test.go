package register_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/register"
	"github.com/statemill/statemill/internal/store/streams"
)

func TestARegisterChangesByCompareAndSet(t *testing.T) {
	t.Parallel()
	l, ctx := ledgertest.New(t).Ledger, t.Context()
	counter := register.New[int](l.Registers, "counter")
	var race sync.WaitGroup
	for range 16 {
		race.Go(func() {
			if err := counter.Update(ctx, func(n *int) { *n++ }); err != nil {
				t.Error(err)
			}
		})
	}
	race.Wait()
	refusal := errors.New("no")
	if err := counter.TryUpdate(ctx, func(n *int) error { *n = 0; return refusal }); !errors.Is(err, refusal) {
		t.Errorf("a failed change gave %v", err)
	}
	n, rev, err := counter.Get(ctx)
	if n != 16 || err != nil {
		t.Fatalf("got %d, %v, want 16", n, err)
	}
	for _, old := range []register.Revision{0, rev - 1} {
		if _, err := counter.Set(ctx, 0, old); !errors.Is(err, streams.ErrConflict) {
			t.Errorf("Set at revision %d of %d: %v", old, rev, err)
		}
	}
	if n, rev, err := register.New[int](l.Registers, "other").Get(ctx); n != 0 || rev != 0 || err != nil {
		t.Errorf("a register that was never set has %d at %d, %v", n, rev, err)
	}
}
