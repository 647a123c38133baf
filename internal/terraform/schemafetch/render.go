package schemafetch

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/statemill/statemill/internal/terraform/workdir"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// Render renders a state from cache, which must be the one behind f.Store. If providers are
// installed beside lockFile, it first reads those whose schemas the state needs and the cache lacks.
// A provider that cannot be read is only a warning: it lowers the fidelity, which opts can refuse.
func (f *Fetcher) Render(ctx context.Context, cache *schemacache.Cache, w io.Writer, state []byte, lockFile string, opts schemacache.RenderOptions) (*jsonstate.Report, error) {
	folder := filepath.Dir(lockFile)
	if _, err := os.Stat(workdir.InstallDir(folder)); lockFile == "" || err != nil {
		return cache.Render(ctx, w, state, opts)
	}
	// If the schemas are cached, this is the only render. If not, it writes nothing and reports which are missing.
	exact := opts
	exact.MinFidelity = jsonstate.Exact
	report, err := cache.Render(ctx, w, state, exact)
	if !errors.Is(err, jsonstate.ErrFidelity) {
		return report, err
	}
	if f.Lock, err = ReadLock(lockFile); err != nil {
		return nil, err
	}
	for _, m := range report.Missing {
		if m.Version == "" || m.Version != f.Lock.Pins[m.Provider] {
			continue
		}
		err := f.AddInstalled(ctx, folder, Release{m.Provider, m.Version})
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			f.Warn(err)
		}
	}
	return cache.Render(ctx, w, state, opts)
}
