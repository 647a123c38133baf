//go:build e2e

package render

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// medians times the subjects in turn, so that a change in the machine's speed affects them alike.
func medians(runs int, subjects ...func()) (seconds []float64) {
	times := make([][]float64, len(subjects))
	for range runs {
		for i, subject := range subjects {
			start := time.Now()
			subject()
			times[i] = append(times[i], time.Since(start).Seconds())
		}
	}
	for _, all := range times {
		slices.Sort(all)
		seconds = append(seconds, all[runs/2])
	}
	return seconds
}

// BenchmarkOneCore compares pkg/jsonstate with reading every token of the same bytes.
func BenchmarkOneCore(b *testing.B) {
	state := fleetState(b, 10_000)
	schemas, err := jsonstate.ParseSchemas(realDump(b, fleet.Version))
	stack.Must(b, err)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	seconds := medians(31, func() {
		_, err := jsonstate.Render(b.Context(), io.Discard, state, schemas, jsonstate.Options{MinFidelity: jsonstate.Exact})
		stack.Must(b, err)
	}, func() {
		d := jsontext.NewDecoder(bytes.NewBuffer(state), jsontext.AllowDuplicateNames(true))
		var err error
		for err == nil {
			_, err = d.ReadToken()
		}
		if !errors.Is(err, io.EOF) {
			b.Fatal(err)
		}
	})
	b.ReportMetric(1000*seconds[0], "ms")
	b.ReportMetric(1000*seconds[1], "tokens-ms")
	b.ReportMetric(seconds[0]/seconds[1], "x/tokens")
}

// BenchmarkInference compares choosing among 250 versions with being told the version: in a worker
// that has the schemas in memory, and in a process that starts with none.
func BenchmarkInference(b *testing.B) {
	s := stack.New(b, stack.Options{})
	cache := schemacache.New(blobstore.New(blobstore.NewFolder(filepath.Join(s.Dir, "blobs"))), schemacache.Options{})
	var stored int64
	for version, dump := range providerVersions(b, 250) {
		entries, err := cache.Import(b.Context(), dump, schemacache.ImportOptions{Pins: schemacache.Pins{fleet.Provider: version}})
		stack.Must(b, err)
		stored += entries[0].Size
	}
	state := fleetState(b, 1000)
	render := func(opts schemacache.RenderOptions) func() {
		return func() {
			_, err := cache.Render(b.Context(), io.Discard, state, opts)
			stack.Must(b, err)
		}
	}
	seconds := medians(101,
		render(schemacache.RenderOptions{Pins: fleet.Pins(), MinFidelity: jsonstate.Exact}),
		render(schemacache.RenderOptions{MinFidelity: jsonstate.Inferred}))
	b.ReportMetric(1000*seconds[0], "pinned-ms")
	b.ReportMetric(seconds[1]/seconds[0], "x/pinned")

	m, path := newMeter(b), s.File(state)
	pinned, inferred := m.run(31, s.Command("show", path, "--pin", fleet.Provider+"="+fleet.Version)), m.run(31, s.Command("show", path))
	if pinned.output != inferred.output {
		b.Error("inference gives other bytes")
	}
	b.ReportMetric(1000*pinned.seconds, "process-pinned-ms")
	b.ReportMetric(inferred.seconds/pinned.seconds, "process-x/pinned")
	b.ReportMetric(float64(stored)/1e6, "stored-MB")
}
