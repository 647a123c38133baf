// Package loader parses stored versions. Everything in a server that needs the content of a state gets it here.
package loader

import (
	"context"
	"io"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// Loader reads a version's raw state and applies its schemas. A state that can never render gives a *jsonstate.Error.
type Loader struct {
	Catalog *catalog.Catalog
	Schemas *schemacache.Cache
}

// DamagedError means that a version's raw state is missing or corrupt.
type DamagedError struct{ error }

func (e DamagedError) Unwrap() error { return e.error }

func load[T any](ctx context.Context, l *Loader, v record.Version, parse func(raw []byte) (T, error)) (result T, err error) {
	raw, err := l.Catalog.ReadRaw(ctx, v)
	if catalog.IsDamage(err) {
		err = DamagedError{err}
	}
	if err != nil {
		return result, err
	}
	return parse(raw)
}

// Prepare returns a version's state, for rendering one item at a time.
func (l *Loader) Prepare(ctx context.Context, v record.Version) (*jsonstate.State, error) {
	return load(ctx, l, v, func(raw []byte) (*jsonstate.State, error) { return l.Schemas.Prepare(ctx, raw, v.Pins) })
}

// Render writes a version's JSON state. Redacted JSON state is always made this way, because the
// stored document lacks marks for some secrets that the schema knows.
func (l *Loader) Render(ctx context.Context, w io.Writer, v record.Version, redact bool) (*jsonstate.Report, error) {
	return load(ctx, l, v, func(raw []byte) (*jsonstate.Report, error) {
		return l.Schemas.Render(ctx, w, raw, schemacache.RenderOptions{Pins: v.Pins, Redact: redact})
	})
}

// Fits measures how well the cached schemas, or only the given ones, fit a version.
func (l *Loader) Fits(ctx context.Context, v record.Version, only schemacache.Pins) ([]schemacache.Fit, error) {
	return load(ctx, l, v, func(raw []byte) ([]schemacache.Fit, error) { return l.Schemas.Fits(ctx, raw, only) })
}
