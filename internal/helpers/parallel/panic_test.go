package parallel_test

import (
	"context"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/helpers/parallel"
)

// panicOnSecond keeps the last item running until the panic has cancelled it.
func panicOnSecond(ctx context.Context, n int) error {
	switch n {
	case 2:
		panic("a secret")
	case 3:
		<-ctx.Done()
	}
	return nil
}

func TestAPanicReachesTheCallerWithItsStackAndWithoutItsValue(t *testing.T) {
	t.Parallel()
	items := []int{1, 2, 3}
	for name, call := range map[string]func(){
		"ForEach": func() { _ = parallel.ForEach(t.Context(), 3, items, panicOnSecond) },
		"FlatMap": func() {
			_, _ = iters.Collect(parallel.FlatMap(t.Context(), 3, iters.Of(items, nil), func(ctx context.Context, n int) ([]int, error) {
				return nil, panicOnSecond(ctx, n)
			}))
		},
	} {
		caught := parallel.Catch(call)
		if caught == nil || !strings.Contains(caught.Error(), "panicOnSecond") || strings.Contains(caught.Error(), "a secret") {
			t.Errorf("%s: caught %v", name, caught)
		}
	}
}
