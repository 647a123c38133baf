package maintenance

import (
	"cmp"
	"context"

	"github.com/statemill/statemill/internal/store/catalog"
)

// checkMarks reads the records of what the workspace's versions mark.
func (c *checker) checkMarks(ctx context.Context) (problems []problem, _ error) {
	stored, err := c.catalog.Marks(ctx, c.ws)
	if stored.CachedDamage != nil {
		problems = append(problems, c.repairable("", stored.CachedDamage, "removes it, so that the versions are read again", func(ctx context.Context) error {
			return c.catalog.DeleteCachedMarks(ctx, c.ws)
		}))
	}
	if stored.KeptDamage != nil {
		problems = append(problems, c.lost("", stored.KeptDamage, fromBackup, "may show values that only deleted versions marked", func(ctx context.Context) error {
			// Another repair and a deletion may have run since the check.
			now, err := c.catalog.Marks(ctx, c.ws)
			if now.KeptDamage == nil {
				return err
			}
			return c.catalog.KeepMarks(ctx, c.ws, *cmp.Or(now.Cached, catalog.NewMarks()))
		}))
	}
	return problems, err
}

// keepCachedMarks comes before a repair removes versions that can no longer be read. Only the cached marks have theirs.
func (c *checker) keepCachedMarks(ctx context.Context) error {
	stored, err := c.catalog.Marks(ctx, c.ws)
	if stored.Kept == nil || stored.Cached == nil {
		return err
	}
	stored.Cached.Merge(stored.Kept)
	return c.catalog.KeepMarks(ctx, c.ws, *stored.Cached)
}
