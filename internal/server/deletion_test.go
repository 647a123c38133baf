package server_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/server/servertest"
	"github.com/statemill/statemill/internal/store/blobstore/blobtest"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// readsOfAWorkspace are the routes that read a workspace's versions. A listing is never missing.
var readsOfAWorkspace = map[string]struct{ mayBeMissing bool }{
	"GET WS/state": {true}, "GET WS": {true}, "GET WS/log": {true},
	"GET VERSION": {true}, "GET VERSION/raw": {true}, "GET VERSION/json": {true}, "GET VERSION/json?redact&min_fidelity=partial": {true},
	"GET VERSION/report": {true}, "GET VERSION/diff": {true}, "GET VERSION/fits": {true},
	"GET /ui/workspaces/{org}/{name}": {true}, "GET /ui/workspaces/{org}/{name}/diff": {true},
	"GET /ui/workspaces/{org}/{name}/versions": {true}, "GET /ui/workspaces/{org}/{name}/resource": {true},
	"GET WS/versions": {}, "GET WS/known": {}, "GET /v1/workspaces": {}, "GET /v1/find": {},
}

// deletionTest has one workspace at a time, which it deletes.
type deletionTest struct {
	fixture
	name string
}

func newDeletionTest(t *testing.T) *deletionTest {
	return &deletionTest{fixture: fixture{Server: servertest.New(t), t: t, oldest: map[string]string{}}, name: "prod"}
}

// fill stores two rendered versions.
func (d *deletionTest) fill() {
	for serial := range 2 {
		v := d.Append(d.t, workspace(d.name), stateOf(d.name, 1+serial))
		if serial == 0 {
			d.oldest[d.name] = v.ID
		}
		doc := ledgertest.Spool(d.t, []byte("{}"))
		result := record.Render{Fidelity: jsonstate.Exact, Size: doc.Size(), SHA256: doc.SHA256()}
		ledgertest.Must(d.t, d.Catalog.PutRender(d.t.Context(), v, result, &jsonstate.Report{}, doc))
	}
}

func (d *deletionTest) delete() {
	if got := d.call(servertest.AdminToken, "DELETE WS", d.name, "dry_run=false", ""); got.Code != http.StatusOK {
		d.t.Errorf("the deletion got %d %s", got.Code, got.Body)
	}
}

func (d *deletionTest) read(route string) *httptest.ResponseRecorder {
	route, query, _ := strings.Cut(route, "?")
	return d.call(servertest.AdminToken, route, d.name, query, "")
}

func (d *deletionTest) requireNoDamage(route, when string, got *httptest.ResponseRecorder) {
	d.t.Helper()
	answered := got.Code == http.StatusOK || got.Code == http.StatusNotFound && readsOfAWorkspace[route].mayBeMissing
	if body := got.Body.String(); !answered || strings.Contains(body, "damage") || strings.Contains(body, `"error"`) && got.Code == http.StatusOK {
		d.t.Errorf("%s, %s: got %d %.400s", route, when, got.Code, body)
	}
}

// interrupt runs work, holding it at one of its blob calls while meanwhile runs. It reports whether work made that call.
func (d *deletionTest) interrupt(call int64, work, meanwhile func()) (interrupted bool) {
	resume, done := make(chan struct{}), make(chan struct{})
	stalled := d.Faults.Inject(blobtest.Fault{Match: "/acme/" + d.name + "/", Skip: call, Stall: resume})
	go func() {
		defer close(done)
		work()
	}()
	select {
	case <-stalled:
	case <-done:
	}
	interrupted = d.Faults.Heal()
	meanwhile()
	close(resume)
	<-done
	return interrupted
}

func TestAReadAtAnyStepOfADeletionSeesNoDamage(t *testing.T) {
	t.Parallel()
	d := newDeletionTest(t)
	for call, interrupted := int64(0), true; interrupted; call++ {
		d.name = fmt.Sprint("w", call)
		d.fill()
		interrupted = d.interrupt(call, d.delete, func() {
			for route := range readsOfAWorkspace {
				d.requireNoDamage(route, fmt.Sprint("at the deletion's call ", call+1), d.read(route))
			}
		})
		if got := d.read("GET WS/state"); got.Code != http.StatusNotFound || call == 0 && !interrupted {
			t.Fatalf("after the deletion, which was interrupted: %t, got %d %s", interrupted, got.Code, got.Body)
		}
	}
}

// A render job that ends after the head's tombstone is written erases the head, before the deletion has moved it.
func TestAHeadThatAJobErasesDuringADeletionIsNotTakenForDamage(t *testing.T) {
	t.Parallel()
	d, ctx := newDeletionTest(t), t.Context()
	d.fill()
	head, err := d.Ledger.Head(ctx, workspace(d.name))
	ledgertest.Must(t, err)
	d.Faults.Inject(blobtest.Fault{Match: "Delete workspaces/acme/prod/versions/" + head.Version.ID, After: true, Stop: true})
	if got := d.call(servertest.AdminToken, "DELETE WS", d.name, "dry_run=false", ""); got.Code == http.StatusOK || !d.Faults.Heal() {
		t.Fatalf("the deletion was not interrupted: %d %s", got.Code, got.Body)
	}
	doc := ledgertest.Spool(t, []byte("{}"))
	err = d.Catalog.PutRender(ctx, *head.Version, record.Render{Size: doc.Size(), SHA256: doc.SHA256()}, &jsonstate.Report{}, doc)
	if !errors.Is(err, catalog.ErrDeleted) {
		t.Fatalf("the job gave %v", err)
	}

	for route := range readsOfAWorkspace {
		got := d.read(route)
		if route != "GET WS/state" {
			d.requireNoDamage(route, "after the job", got)
		} else if got.Code != http.StatusServiceUnavailable || !strings.Contains(got.Body.String(), "`statemill delete acme/prod`") {
			t.Errorf("the state: got %d %s", got.Code, got.Body)
		}
	}
	d.delete()
	if got := d.read("GET WS/state"); got.Code != http.StatusNotFound {
		t.Errorf("after the deletion was run again, got %d %s", got.Code, got.Body)
	}
}

func TestADeletionAtAnyStepOfAReadIsNotTakenForDamage(t *testing.T) {
	t.Parallel()
	d, round := newDeletionTest(t), 0
	for route := range readsOfAWorkspace {
		for call, interrupted := int64(0), true; interrupted; call++ {
			round++
			d.name = fmt.Sprint("w", round)
			d.fill()
			var got *httptest.ResponseRecorder
			interrupted = d.interrupt(call, func() { got = d.read(route) }, d.delete)
			d.requireNoDamage(route, fmt.Sprint("with a deletion at its call ", call+1), got)
			if !interrupted && (call == 0 || got.Code != http.StatusOK) {
				t.Errorf("%s made %d calls to the store, and got %d %s", route, call, got.Code, got.Body)
			}
		}
	}
}
