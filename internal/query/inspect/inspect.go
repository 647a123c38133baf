// Package inspect answers questions about stored versions: what changed, when, and where something
// is managed. Every answer is redacted.
//
// It reads raw state and not the stored JSON state, in which some secrets, and all copies of secrets, are not marked.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/query/diff"
	"github.com/statemill/statemill/internal/query/loader"
	"github.com/statemill/statemill/internal/query/status"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// Reader compares and searches versions, within the loader's memory budget.
type Reader struct {
	catalog *catalog.Catalog
	loader  *loader.Loader
	status  *status.Reader
	log     *zap.Logger
}

// New returns a reader.
func New(c *catalog.Catalog, l *loader.Loader, s *status.Reader, log *zap.Logger) *Reader {
	return &Reader{catalog: c, loader: l, status: s, log: log}
}

// withState passes a version's state to use. If a fault affects only this version, it returns the
// reason in place of an error, so that the other versions can still be read.
func (r *Reader) withState(ctx context.Context, v record.Version, use func(*jsonstate.State)) (skipped string, err error) {
	caught := parallel.Catch(func() {
		var state *jsonstate.State
		state, err = r.loader.Prepare(ctx, v)
		if err == nil {
			use(state)
		}
	})
	if caught != nil {
		r.log.Error("reading a version panicked", zap.Stringer("workspace", v.Workspace), zap.String("version", v.ID), zap.Error(caught))
		return "statemill panicked; its log has the stack", nil
	}
	if refusal, ok := errors.AsType[*jsonstate.Error](err); ok {
		return refusal.Message, nil
	}
	switch {
	case errors.Is(err, catalog.ErrDeleted):
		return "it has just been deleted", nil
	case errors.As(err, new(loader.DamagedError)), errors.As(err, new(*schemacache.DamageError)):
		return catalog.DescribeDamage(err), nil
	}
	return "", err
}

// Diff yields the changes from one version to another. With no earlier version, all is added. A
// version that can never render gives a *jsonstate.Error.
//
// It holds part of the memory budget while it yields, so the caller's loop must not wait for a client.
func (r *Reader) Diff(ctx context.Context, from *record.Version, to record.Version) iter.Seq2[api.Change, error] {
	return func(yield func(api.Change, error) bool) {
		held := r.loader.NewReservation()
		defer held.Release()
		before, after, err := r.readSides(ctx, held, from, to)
		if err != nil {
			yield(api.Change{}, err)
			return
		}
		diff.Changes(ctx, before, after)(yield)
	}
}

// DiffPage is diff.Page for two versions, with the errors of Diff.
func (r *Reader) DiffPage(ctx context.Context, from *record.Version, to record.Version, skip, limit int) ([]api.Change, diff.Tally, error) {
	held := r.loader.NewReservation()
	defer held.Release()
	before, after, err := r.readSides(ctx, held, from, to)
	if err != nil {
		return nil, diff.Tally{}, err
	}
	return diff.Page(ctx, before, after, skip, limit)
}

// Open passes a version's state to use, which must not keep it or wait for a client. Its redaction also
// hides what the current version marks. The errors are those of Diff.
func (r *Reader) Open(ctx context.Context, v record.Version, use func(*jsonstate.State) error) error {
	current, err := r.currentSecrets(ctx, v.Workspace, v)
	if err != nil {
		return err
	}
	held := r.loader.NewReservation()
	defer held.Release()
	if err := held.Acquire(ctx, v.Size); err != nil {
		return err
	}
	state, err := r.loader.Prepare(ctx, v)
	if err != nil {
		return err
	}
	return use(state.Hiding(current))
}

// FirstReadable returns the first of some versions that can be compared, or nil, and how many it passed over.
func (r *Reader) FirstReadable(ctx context.Context, versions iter.Seq2[catalog.Listed, error]) (_ *record.Version, passed int, _ error) {
	for v, err := range versions {
		readable := false
		if err == nil && v.Damage == nil && !v.Encrypted {
			readable, err = r.isReadable(ctx, v.Version)
		}
		if err != nil {
			return nil, 0, err
		}
		if readable {
			return &v.Version, passed, nil
		}
		passed++
	}
	return nil, passed, nil
}

func (r *Reader) isReadable(ctx context.Context, v record.Version) (bool, error) {
	result, err := r.catalog.Render(ctx, v)
	if catalog.UnlessDamage(err) != nil || result != nil && result.HasJSON() {
		return err == nil, err
	}
	held := r.loader.NewReservation()
	defer held.Release()
	if err := held.Acquire(ctx, v.Size); err != nil {
		return false, err
	}
	skipped, err := r.withState(ctx, v, func(*jsonstate.State) {})
	return skipped == "", err
}

func (r *Reader) readSides(ctx context.Context, held *loader.Reservation, from *record.Version, to record.Version) (before, after diff.Side, err error) {
	type read struct {
		version record.Version
		into    *diff.Side
		current *jsonstate.Secrets
	}
	reads, size := []read{{version: to, into: &after}}, to.Size
	if from != nil {
		reads, size = append(reads, read{version: *from, into: &before}), size+from.Size
	}
	// Each side hides what the other does, so two versions of one workspace need its current version once.
	if from != nil && from.Workspace == to.Workspace {
		reads[0].current, err = r.currentSecrets(ctx, to.Workspace, to, *from)
	} else {
		for n := 0; n < len(reads) && err == nil; n++ {
			reads[n].current, err = r.currentSecrets(ctx, reads[n].version.Workspace, reads[n].version)
		}
	}
	if err != nil {
		return before, after, err
	}
	if err := held.Acquire(ctx, size); err != nil {
		return before, after, err
	}
	err = parallel.ForEach(ctx, len(reads), reads, func(ctx context.Context, one read) error {
		state, err := r.loader.Prepare(ctx, one.version)
		if err != nil {
			return fmt.Errorf("%s@%s: %w", one.version.Workspace, one.version.ID, err)
		}
		*one.into = diff.All(state.Hiding(one.current))
		return nil
	})
	return before, after, err
}
