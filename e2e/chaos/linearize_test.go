package chaos_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/chaos"
	"github.com/statemill/statemill/internal/store/record"
)

// stateOf makes a state from a name such as "2a", whose digit is the serial.
func stateOf(name string) chaos.State {
	if name == "" {
		return chaos.State{}
	}
	return chaos.State{Serial: uint64(name[0] - '0'), Raw: name}
}

// inTurn gives each request that has no span the next ten seconds: 0 to 5, 10 to 15, and so on.
func inTurn(requests []chaos.Request) chaos.History {
	ws := &chaos.Workspace{Name: "acme/prod"}
	for i, r := range requests {
		if r.Span == (chaos.Span{}) {
			r.Span = span(10*i, 10*i+5)
		}
		ws.Requests = append(ws.Requests, r)
	}
	return chaos.History{Workspaces: []*chaos.Workspace{ws}}
}

func TestOnlyLinearizableRequestsPass(t *testing.T) {
	type req = chaos.Request
	get := func(s string) req { return req{Kind: chaos.ReadHead, Outcome: chaos.Done, State: stateOf(s)} }
	put := func(s, id string) req {
		return req{Kind: chaos.WriteHead, Outcome: chaos.Done, State: stateOf(s), LockID: id}
	}
	holder := func(id string) req { return req{Kind: chaos.ReadLock, Outcome: chaos.Done, Holder: id} }
	take := func(id string) req { return req{Kind: chaos.Lock, Outcome: chaos.Done, LockID: id} }
	free := func(id string) req { return req{Kind: chaos.Unlock, Outcome: chaos.Done, LockID: id} }
	wipe := req{Kind: chaos.DeleteAll, Outcome: chaos.Done}
	unknown := func(r req) req { r.Outcome = chaos.Unknown; return r }
	refused := func(r req, by string) req { r.Outcome, r.Holder = chaos.Refused, by; return r }
	during := func(start, end int, r req) req { r.Span = span(start, end); return r }
	first, second := put("1a", ""), put("2a", "")

	for name, requests := range map[string][]req{
		"nothing":                        {},
		"an apply":                       {take("x"), get(""), refused(take("y"), "x"), put("1a", "x"), holder("x"), free("x"), holder(""), get("1a")},
		"either head during a write":     {first, during(10, 40, second), get("1a"), get("2a")},
		"retries":                        {unknown(take("x")), take("x"), unknown(put("1a", "x")), put("1a", "x"), unknown(free("x")), take("y"), refused(free("x"), "y")},
		"an unknown write that is lost":  {first, unknown(second), get("1a"), put("2b", "")},
		"an unknown write that is late":  {first, unknown(second), get("1a"), get("2a")},
		"an unknown lock that is late":   {unknown(take("x")), take("y"), free("y"), holder("x")},
		"an unknown deletion":            {first, unknown(wipe), get("1a"), get("")},
		"a new start after a deletion":   {first, second, wipe, get(""), put("1b", ""), get("1b")},
		"a refusal during a deletion":    {first, during(10, 30, wipe), refused(take("x"), record.DeletionLock)},
		"queued writes, read much later": {unknown(first), unknown(second), get(""), get("2a")},
	} {
		t.Run("passes/"+name, func(t *testing.T) {
			if got := inTurn(requests).CheckRequests(); len(got) > 0 {
				t.Error(got)
			}
		})
	}

	// In each of these, only the last request is wrong.
	for name, requests := range map[string][]req{
		"a stale read":                       {first, second, get("1a")},
		"no state after a write":             {first, get("")},
		"a read that goes back":              {first, during(10, 90, second), get("2a"), get("1a")},
		"a read from the future":             {during(50, 60, first), get("1a")},
		"a read of other bytes":              {first, get("1b")},
		"a lost update":                      {first, second, put("2b", "")},
		"a write past a lock":                {take("x"), first},
		"a write with a released lock":       {take("x"), free("x"), put("1a", "x")},
		"two holders":                        {take("x"), take("y")},
		"a lock freed by another ID":         {take("x"), free("y"), take("z")},
		"a refusal for a released lock":      {take("x"), free("x"), refused(take("y"), "x")},
		"a refusal of the holder":            {take("x"), refused(put("1a", "x"), "x")},
		"a stale holder":                     {take("x"), free("x"), take("y"), holder("x")},
		"a held lock shown as free":          {take("x"), holder("")},
		"a deletion's lock beside another":   {take("x"), holder(record.DeletionLock)},
		"a deletion past a lock":             {take("x"), wipe},
		"a read of a deleted head":           {first, wipe, get("1a")},
		"a deletion that takes a later one":  {first, wipe, put("1b", ""), get("")},
		"an unknown write that is undone":    {first, unknown(second), get("2a"), get("1a")},
		"an unknown write before its start":  {during(50, 60, unknown(first)), get("1a")},
		"an unknown write past a lock":       {take("x"), unknown(first), get("1a")},
		"an unknown deletion that ran twice": {first, unknown(wipe), get(""), put("1b", ""), get("")},
	} {
		t.Run("fails/"+name, func(t *testing.T) {
			history := inTurn(requests)
			ws := history.Workspaces[0]
			last := ws.Requests[len(requests)-1]
			want := fmt.Sprintf("%s, from %s", last.Kind, last.Start.UTC().Format("15:04:05.000"))
			if got := history.CheckRequests(); len(got) != 1 || !strings.Contains(got[0].Detail, want) {
				t.Errorf("got %v, want one violation that names %q", got, want)
			}
			ws.Requests = ws.Requests[:len(requests)-1]
			if got := history.CheckRequests(); len(got) > 0 {
				t.Errorf("without the last request: %v", got)
			}
		})
	}
}
