//go:build e2e

package bucket_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/s3test"
	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

// byAge is the requests that a process makes when what it has read has become too old, whatever it is doing.
var byAge = []string{"GET statemill.json", "LIST schemas/v1/index/", "LIST wanted/", "LIST failed/"}

func TestTheRequestsOfEachOperation(t *testing.T) {
	t.Parallel()
	s := install(t, s3test.Start(t), stack.Options{Indexed: true})
	// expect takes the fewest of three tries, since a process that stalls for seconds falls back on more requests.
	expect := func(name string, most int, do func()) {
		t.Helper()
		var requests []string
		for range 3 {
			requests = slices.DeleteFunc(s.During(do).Requests, func(line string) bool { return slices.Contains(byAge, line) })
			if len(requests) <= most {
				kept := s3test.Traffic{Requests: requests}
				t.Logf("%s: %d requests, of which %d write or list", name, len(requests), kept.Count("PUT ")+kept.Count("LIST "))
				return
			}
		}
		t.Errorf("%s made %d requests, want at most %d:\n%s", name, len(requests), most, strings.Join(requests, "\n"))
	}
	const prod = "acme/prod"
	s.pin(prod)
	serial := 0
	write := func() {
		serial++
		s.write(prod, typical(serial))
		s.settle()
	}
	write()
	// Ingest makes 5, render 2 and the index 7.
	expect("a version", 14, write)
	expect("an apply", 17, func() {
		const state, lock = " /v1/workspaces/" + prod + "/state", `{"ID":"lock"}`
		serial++
		for _, request := range [][2]string{{"LOCK" + state, lock}, {"GET" + state}, {"POST" + state + "?ID=lock", string(typical(serial))}, {"UNLOCK" + state, lock}} {
			s.Send(stack.AdminToken, request[0], request[1]).Expect(t, http.StatusOK, "")
		}
		s.settle()
	})
	for serial < 10 {
		write()
	}
	expect("versions", 1+3*serial, func() { s.CLI("versions", prod) })

	const workspaces = 20
	s.addWorkspaces(1, workspaces)
	expect("status", 2+3*workspaces, func() { s.CLI("status") })
	expect("export", 10, func() { s.CLI("export", prod, "--to", t.TempDir()) })

	for n := range 130 {
		past := api.PastVersion{Workspace: stack.Workspace(t, "acme/old"), Time: time.Unix(int64(n+1), 0), Source: api.Source{Kind: api.FromPlatform}}
		_, err := s.Client().AddHistory(t.Context(), past, client.Bytes(ledgertest.State("lineage", uint64(n), "value")))
		stack.Must(t, err)
	}
	s.settle()
	expect("the head of a backfilled workspace", 1, func() {
		s.Send(stack.AdminToken, "GET /v1/workspaces/acme/old/state", "")
	})

	idle := func() {
		for range 3 {
			s.probe()
			s.Send(stack.AdminToken, "GET /v1/schemas/missing", "").Expect(t, http.StatusOK, "")
			time.Sleep(2 * time.Second)
		}
	}
	idle()
	if requests := s.During(idle).Requests; len(requests) > 2 {
		t.Errorf("an idle installation made the requests %q", requests)
	}
}

func TestAReplicaSeesAnotherOnesChangeAtOnce(t *testing.T) {
	t.Parallel()
	s := install(t, s3test.Start(t), stack.Options{})
	other := s.At(s.Start("ingest"))
	missing := func(text string) {
		t.Helper()
		other.Send(stack.AdminToken, "GET /v1/schemas/missing", "").Expect(t, http.StatusOK, text)
	}
	missing(`"items":[]`)
	s.CLI("push", "acme/prod", s.File(typical(1)), "--pin", fleet.Provider+"=6.47.0", "--wait")
	missing("6.47.0")
	other.CLI("schemas", "import", s.File(fleet.Schemas()), "--pin", fleet.Provider+"=6.47.0")
	s.CLI("push", "acme/next", s.File(typical(1)), "--pin", fleet.Provider+"=6.47.0")
	if first := s.Await("acme/next", api.Latest, stack.Rendered); first.Render.Fidelity != "exact" {
		t.Errorf("the render after an import is %+v", first.Render)
	}
	s.Await("acme/prod", api.Latest, func(v api.Version) bool { return v.Render.Fidelity == "exact" })
	missing(`"items":[]`)
}
