package timeline_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/query/timeline"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

// asideByDefinition follows docs/concepts.md word for word. Its versions are oldest first.
func asideByDefinition(versions []record.Version) (aside []bool) {
	var last record.Version
	afterLive := false
	for _, v := range versions {
		onLine := v.Live() || !afterLive || v.Lineage == last.Lineage && v.Serial > last.Serial
		if onLine {
			last = v
		}
		afterLive, aside = afterLive || v.Live(), append(aside, !onLine)
	}
	return aside
}

func TestTheLineMatchesItsDefinition(t *testing.T) {
	t.Parallel()
	env, ctx := ledgertest.New(t), t.Context()
	reader := timeline.New(env.Ledger, env.Catalog)
	for seed := range uint64(30) {
		random, ws := rand.New(rand.NewPCG(seed, 0)), events.Workspace{Org: "acme", Name: fmt.Sprint("seed-", seed)}
		var versions []record.Version
		for n := range 1 + random.IntN(9) {
			lineage, serial := []string{"a", "a", "a", "b"}[random.IntN(4)], random.Uint64N(3)+uint64(n/2)
			if random.IntN(4) == 0 {
				versions = append(versions, env.Append(t, ws, ledgertest.State(lineage, serial, "")))
				continue
			}
			v := record.Version{Workspace: ws, ID: fmt.Sprint("h-", n), Lineage: lineage, Serial: serial, Time: time.Now().UTC()}
			ledgertest.Must(t, env.Catalog.PutVersion(ctx, v))
			versions = append(versions, v)
		}
		want := asideByDefinition(versions)

		var current string
		for n, v := range versions {
			if aside, err := reader.IsAside(ctx, v); err != nil || aside != want[n] {
				t.Errorf("seed %d: version %d is aside: %v, %v", seed, n, aside, err)
			}
			if !want[n] {
				current = v.ID
			}
		}
		if latest, err := reader.Find(ctx, ws, api.Latest); err != nil || latest.ID != current {
			t.Errorf("seed %d: latest is %s, want %s: %v", seed, latest.ID, current, err)
		}
		// A listing may resume after any version.
		for end := range len(versions) + 1 {
			after, got := "", []bool{}
			if end < len(versions) {
				after = catalog.Position(versions[end])
			}
			placed, err := iters.Collect(reader.Placed(ctx, ws, after))
			ledgertest.Must(t, err)
			for _, v := range slices.Backward(placed) {
				got = append(got, v.Aside)
			}
			if diff := cmp.Diff(want[:end], got); diff != "" {
				t.Errorf("seed %d: the listing of the first %d (-want +got):\n%s", seed, end, diff)
			}
		}
	}
}
