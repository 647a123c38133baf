package bucket

import (
	"context"
	"iter"

	"github.com/statemill/statemill/internal/helpers/iters"
)

// paged yields the entries of each page that next reads. It reads a page only when that is needed, and
// gives it stallLimit. next keeps the position, so the listing can be used once.
func paged[T any](ctx context.Context, next func(context.Context) (page []T, more bool, err error)) iter.Seq2[T, error] {
	return iters.Pages(func(bool) ([]T, bool, error) {
		ctx, cancel := context.WithTimeout(ctx, stallLimit)
		defer cancel()
		return next(ctx)
	})
}
