package maintenance

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
)

// checkReceipts finds those that are damaged, and those missing from versions that the cursor has passed.
func (c *checker) checkReceipts(ctx context.Context) (problems []problem, _ error) {
	type read struct {
		record.Version
		receipt *record.Receipt
		damage  error
	}
	receipts, err := iters.Collect(parallel.FlatMap(ctx, concurrency, iters.Of(c.stored.live(), nil), func(ctx context.Context, v *version) ([]read, error) {
		receipt, err := c.catalog.Receipt(ctx, v.Version)
		return []read{{v.Version, receipt, err}}, catalog.UnlessDamage(err)
	}))
	// An adoption passes over earlier versions without giving them receipts.
	adoptedLater, publishedLater := false, false
	for _, v := range slices.Backward(receipts) {
		passed := v.Number <= c.cursor.Number && c.cursor.Number <= c.newestLive.Number
		if v.receipt == nil && v.damage == nil && passed && !adoptedLater {
			v.damage = errors.New("its receipt is missing")
		}
		adopted := v.Source.Kind == record.FromAdopt || v.receipt != nil && v.receipt.Outcome == record.Adopted
		switch {
		case v.damage == nil:
		case adopted:
			problems = append(problems, c.repairable(v.ID, v.damage, "writes it again", c.putReceipt(v.Version, record.Adopted, v.Source.ID, "")))
		case v.Number == c.cursor.Number && c.cursor.Last != nil && c.cursor.Last.SHA256 == v.SHA256:
			fix := c.putReceipt(v.Version, record.Published, c.cursor.Last.PlatformID, "its receipt was lost, so whether JSON state went with it is unknown")
			problems = append(problems, c.repairable(v.ID, v.damage, "writes it again", fix))
		case passed || publishedLater:
			fix := c.putReceipt(v.Version, record.Skipped, "", "its receipt was lost; it may have been published")
			problems = append(problems, c.lost(v.ID, v.damage, fromBackup, "records the version as skipped", fix))
		default:
			problems = append(problems, c.lost(v.ID, v.damage, fromBackup, "lets the version be published unless the platform has it", func(ctx context.Context) error {
				return cmp.Or(c.catalog.DeleteReceipt(ctx, v.Version), c.resetCursor(ctx, true))
			}))
		}
		adoptedLater = adoptedLater || adopted
		publishedLater = publishedLater || v.receipt != nil && v.receipt.Outcome != record.Skipped
	}
	return problems, err
}

func (c *checker) putReceipt(v record.Version, outcome record.Outcome, platformID, note string) func(context.Context) error {
	return func(ctx context.Context) error {
		return c.catalog.PutReceipt(ctx, v, record.Receipt{Outcome: outcome, Time: time.Now().UTC(), PlatformID: platformID, Note: note})
	}
}
