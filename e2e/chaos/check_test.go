package chaos_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/chaos"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

func at(second int) time.Time { return time.Unix(int64(second), 0) }

func span(start, end int) chaos.Span { return chaos.Span{Start: at(start), End: at(end)} }

// validWorkspace has three writes. The nth lasts from 10n+1 to 10n+3, and is published at 10n+6.
// It also has two racing history writes from 40 to 42, of which the first won.
func validWorkspace() *chaos.Workspace {
	ws := &chaos.Workspace{Name: "acme/prod", Past: map[string]string{"old": "winner"}, PastWrites: []chaos.PastWrite{
		{Span: span(40, 42), ID: "old", Raw: "winner", Time: at(5), Acknowledged: true},
		{Span: span(40, 42), ID: "old", Raw: "loser", Time: at(5)},
	}}
	for n := 1; n <= 3; n++ {
		mark := fmt.Sprint("mark-", n)
		raw := []byte("raw " + mark)
		ws.Writes = append(ws.Writes, chaos.Write{Span: span(10*n+1, 10*n+3), State: chaos.State{Serial: uint64(n), Raw: string(raw)}, Marker: mark})
		ws.Published = append(ws.Published, platformtest.Version{
			Serial: int64(n), Raw: raw, CreatedAt: at(10*n + 6), FinalizedAt: at(10*n + 6),
			JSON: fmt.Appendf(nil, `{"values":{"root_module":{"resources":[{"values":{"input":%q}}]}}}`, mark),
		})
	}
	return ws
}

func TestTheCheckerTellsGoodHistoriesFromBad(t *testing.T) {
	type ws = *chaos.Workspace
	loseTo := func(d chaos.Deletion) func(ws) {
		return func(w ws) { w.Past, w.Deletions = nil, []chaos.Deletion{d} }
	}
	repeatSecond := func(w ws) { w.Published = slices.Insert(w.Published, 2, w.Published[1]) }
	for name, c := range map[string]struct {
		change func(ws)
		pause  int
		want   chaos.Rule
	}{
		"valid":                            {change: func(ws) {}},
		"history deleted during its write": {change: loseTo(chaos.Deletion{Span: span(30, 41)})},
		"history deleted for its age":      {change: loseTo(chaos.Deletion{Span: span(50, 51), Before: at(6)})},
		"duplicate from a pause":           {change: repeatSecond, pause: 25},

		"duplicate with no pause":        {change: repeatSecond, want: chaos.Once},
		"duplicate after an old pause":   {change: repeatSecond, pause: 15, want: chaos.Once},
		"duplicate before a late pause":  {change: repeatSecond, pause: 27, want: chaos.Once},
		"two duplicates":                 {change: func(w ws) { repeatSecond(w); repeatSecond(w) }, pause: 25, want: chaos.Once},
		"duplicate out of turn":          {change: func(w ws) { w.Published = append(w.Published, w.Published[1]) }, pause: 25, want: chaos.InOrder},
		"swapped":                        {change: func(w ws) { slices.Reverse(w.Published[1:]) }, want: chaos.InOrder},
		"missing":                        {change: func(w ws) { w.Published = w.Published[:2] }, want: chaos.Published},
		"invented":                       {change: func(w ws) { w.Writes = w.Writes[:2] }, want: chaos.Published},
		"altered":                        {change: func(w ws) { w.Published[0].Raw = []byte("other") }, want: chaos.Published},
		"forced":                         {change: func(w ws) { w.Published[0].Forced = true }, want: chaos.Published},
		"no JSON":                        {change: func(w ws) { w.Published[0].JSON = nil }, want: chaos.WithJSON},
		"another's JSON":                 {change: func(w ws) { w.Published[0].JSON = w.Published[1].JSON }, want: chaos.WithJSON},
		"history lost":                   {change: func(w ws) { w.Past = nil }, want: chaos.PastKept},
		"history lost after a deletion":  {change: loseTo(chaos.Deletion{Span: span(30, 39)}), want: chaos.PastKept},
		"history too new to delete":      {change: loseTo(chaos.Deletion{Span: span(50, 51), Before: at(5)}), want: chaos.PastKept},
		"history with the loser's bytes": {change: func(w ws) { w.Past["old"] = "loser" }, want: chaos.PastKept},
		"history with two winners":       {change: func(w ws) { w.PastWrites[1].Acknowledged = true }, want: chaos.PastKept},
		"history that nobody sent":       {change: func(w ws) { w.Past["other"] = "winner" }, want: chaos.PastKept},
		"a lock that nobody took":        {change: func(w ws) { w.Requests = []chaos.Request{{Kind: chaos.ReadLock, Outcome: chaos.Done, Holder: "x"}} }, want: chaos.Linearizable},
		"backend left locked":            {change: func(w ws) { w.Holder = "someone" }, want: chaos.Released},
		"platform left locked":           {change: func(w ws) { w.PlatformLock.User = "publisher" }, want: chaos.Released},
	} {
		t.Run(name, func(t *testing.T) {
			w := validWorkspace()
			c.change(w)
			got := chaos.History{Workspaces: []ws{w}, Pauses: []time.Time{at(c.pause)}}.Check()
			if c.want == "" && len(got) > 0 || c.want != "" && (len(got) != 1 || got[0].Rule != c.want) {
				t.Errorf("got %v, want only %q broken", got, c.want)
			}
		})
	}
}
