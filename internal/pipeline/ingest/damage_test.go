package ingest_test

import (
	"testing"

	"github.com/statemill/statemill/internal/pipeline/ingest"
	"github.com/statemill/statemill/internal/store/queue"
	"github.com/statemill/statemill/pkg/schemacache"
)

func TestAGoodCopyRepairsADamagedHead(t *testing.T) {
	t.Parallel()
	shared := newFixture(t)
	for name, damage := range map[string]func(fixture) error{
		"raw state emptied": func(f fixture) error { return f.Blobs.Put(t.Context(), f.keys("raw/")[0], nil) },
		"raw state removed": func(f fixture) error { return f.Blobs.Delete(t.Context(), f.keys("raw/")[0]) },
		"record emptied":    func(f fixture) error { return f.Blobs.Put(t.Context(), f.keys("versions/")[0], nil) },
	} {
		t.Run(name, func(t *testing.T) {
			f := shared.inNewWorkspace(t)
			head, queued := f.mustWrite(state(1)), f.queued(queue.Recent)
			must(t, damage(f))
			for _, wantRepaired := range []bool{true, false} {
				result, err := f.write(ingest.Write{}, state(1))
				equal(t, "the outcome", outcome(result, err), "unchanged")
				equal(t, "repaired", result.Repaired, wantRepaired)
				equal(t, "the jobs that render it again", f.queued(queue.Recent), queued+1)
				f.wantStored(head, state(1))
			}
		})
	}
}

func TestDamagedPinsDoNotFailAnApply(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	must(t, f.Catalog.SetPins(t.Context(), f.ws, map[string]string{"example.com/acme/stored": "1.0.0"}))
	must(t, f.Blobs.Put(t.Context(), f.keys("")[0], []byte(`{"format":1,`)))
	own := schemacache.Pins{"example.com/acme/own": "2.0.0"}
	must(t, f.lock("a"))
	result, err := f.write(ingest.Write{Origin: ingest.Origin{Pins: own}, LockID: "a"}, state(1))
	equal(t, "the outcome", outcome(result, err), "accepted")
	must(t, f.unlock("a"))
	equal(t, "the version's pins", result.Version.Pins, own)
	f.wantStored(result.Version, state(1))
}
