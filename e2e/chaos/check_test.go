package chaos_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/chaos"
	"github.com/statemill/statemill/internal/platform/platformtest"
)

func at(second int) time.Time { return time.Unix(int64(second), 0) }

func span(start, end int) chaos.Span { return chaos.Span{Start: at(start), End: at(end)} }

// validWorkspace has three applies. The nth locks at 10n, writes from 10n+1 to 10n+3, unlocks at 10n+4, and is published at 10n+6.
func validWorkspace() *chaos.Workspace {
	ws := &chaos.Workspace{Name: "acme/prod", Reads: []chaos.Read{{Span: span(0, 1)}}}
	for n := 1; n <= 3; n++ {
		mark := fmt.Sprint("mark-", n)
		raw := []byte("raw " + mark)
		ws.LockPeriods = append(ws.LockPeriods, chaos.LockPeriod{Span: span(10*n, 10*n+4), ID: mark})
		ws.Writes = append(ws.Writes, chaos.Write{Span: span(10*n+1, 10*n+3), Serial: uint64(n), Raw: raw, Marker: mark})
		ws.Published = append(ws.Published, platformtest.Version{
			Serial: int64(n), Raw: raw, CreatedAt: at(10*n + 6), FinalizedAt: at(10*n + 6),
			JSON: fmt.Appendf(nil, `{"values":{"root_module":{"resources":[{"values":{"input":%q}}]}}}`, mark),
		})
	}
	return ws
}

func TestTheCheckerTellsGoodHistoriesFromBad(t *testing.T) {
	type ws = *chaos.Workspace
	read := func(w ws, start, end int, serial uint64) {
		w.Reads = append(w.Reads, chaos.Read{Span: span(start, end), Serial: serial, Raw: w.Writes[serial-1].Raw})
	}
	repeatSecond := func(w ws) { w.Published = slices.Insert(w.Published, 2, w.Published[1]) }
	for name, c := range map[string]struct {
		change func(ws)
		pause  int
		want   chaos.Rule
	}{
		"valid":                      {change: func(ws) {}},
		"old read during a write":    {change: func(w ws) { read(w, 22, 29, 1) }},
		"new read during a write":    {change: func(w ws) { read(w, 20, 22, 2) }},
		"old read of a queued write": {change: func(w ws) { w.Writes[1].Queued = true; read(w, 24, 25, 1) }},
		"duplicate from a pause":     {change: repeatSecond, pause: 25},

		"duplicate with no pause":       {change: repeatSecond, want: chaos.Once},
		"duplicate after an old pause":  {change: repeatSecond, pause: 15, want: chaos.Once},
		"duplicate before a late pause": {change: repeatSecond, pause: 27, want: chaos.Once},
		"two duplicates":                {change: func(w ws) { repeatSecond(w); repeatSecond(w) }, pause: 25, want: chaos.Once},
		"duplicate out of turn":         {change: func(w ws) { w.Published = append(w.Published, w.Published[1]) }, pause: 25, want: chaos.InOrder},
		"swapped":                       {change: func(w ws) { slices.Reverse(w.Published[1:]) }, want: chaos.InOrder},
		"missing":                       {change: func(w ws) { w.Published = w.Published[:2] }, want: chaos.Published},
		"invented":                      {change: func(w ws) { w.Writes = w.Writes[:2] }, want: chaos.Published},
		"altered":                       {change: func(w ws) { w.Published[0].Raw = []byte("other") }, want: chaos.Published},
		"forced":                        {change: func(w ws) { w.Published[0].Forced = true }, want: chaos.Published},
		"no JSON":                       {change: func(w ws) { w.Published[0].JSON = nil }, want: chaos.WithJSON},
		"another's JSON":                {change: func(w ws) { w.Published[0].JSON = w.Published[1].JSON }, want: chaos.WithJSON},
		"lost update":                   {change: func(w ws) { w.Writes = append(w.Writes, w.Writes[2]) }, want: chaos.NoLostUpdate},
		"stale read":                    {change: func(w ws) { read(w, 24, 25, 1) }, want: chaos.FreshReads},
		"no state after a write":        {change: func(w ws) { w.Reads[0].Span = span(14, 15) }, want: chaos.FreshReads},
		"read goes back":                {change: func(w ws) { read(w, 20, 21, 2); read(w, 22, 23, 1) }, want: chaos.FreshReads},
		"read from the future":          {change: func(w ws) { read(w, 29, 30, 3) }, want: chaos.TrueReads},
		"read of other bytes":           {change: func(w ws) { read(w, 14, 15, 1); w.Reads[1].Raw = nil }, want: chaos.TrueReads},
		"two holders":                   {change: func(w ws) { w.LockPeriods[0].End = at(21) }, want: chaos.OneHolder},
		"backend left locked":           {change: func(w ws) { w.Holder = "someone" }, want: chaos.Released},
		"platform left locked":          {change: func(w ws) { w.PlatformLock.User = "publisher" }, want: chaos.Released},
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
