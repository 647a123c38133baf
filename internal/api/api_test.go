package api_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/pkg/events"
)

func encode(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestReadPage(t *testing.T) {
	t.Parallel()
	for total, want := range map[int]string{0: `{"items":[]}`, 2: `{"items":[1,2]}`, 3: `{"items":[1,2],"next":"2"}`, 1000: `{"items":[1,2],"next":"2"}`} {
		read := 0
		page, err := api.ReadPage(func(yield func(int, error) bool) {
			for read < total {
				read++
				if !yield(read, nil) {
					return
				}
			}
		}, 2, strconv.Itoa)
		if got := encode(t, page); err != nil || got != want || read > 3 {
			t.Errorf("of %d items, read %d and got %s, %v; want %s", total, read, got, err, want)
		}
	}
}

func TestAListingThatFailsGivesNoPartialPage(t *testing.T) {
	t.Parallel()
	broken := errors.New("broken")
	page, err := api.ReadPage(func(yield func(int, error) bool) { _ = yield(1, nil) && yield(0, broken) }, 5, strconv.Itoa)
	if !errors.Is(err, broken) || len(page.Items) > 0 {
		t.Errorf("got %v, %v", page, err)
	}
}

func TestStatusOf(t *testing.T) {
	t.Parallel()
	for want, err := range map[int]error{
		http.StatusBadRequest: api.BadRequest("no"),
		http.StatusNotFound:   fmt.Errorf("wrapped: %w", api.NotFound("no")),
		0:                     errors.New("no status"),
	} {
		if got := api.StatusOf(err); got != want {
			t.Errorf("%v: got %d, want %d", err, got, want)
		}
	}
}

// Clients depend on which fields are always present. Positions and the HTTP status are never sent.
func TestTheFieldsThatAreAlwaysSent(t *testing.T) {
	t.Parallel()
	ws := events.Workspace{Org: "acme", Name: "prod"}
	for _, c := range []struct {
		value any
		want  string
	}{
		{api.NotFound("no %s", "version"), `{"code":"not_found","message":"no version"}`},
		{api.Known{ID: "v-1", Position: "p"}, `{"id":"v-1"}`},
		{api.Workspace{Name: ws}, `{"name":"acme/prod","unpublished":0}`},
		{api.Written{Workspace: ws, Outcome: api.KeptAsHistory}, `{"outcome":"history","workspace":"acme/prod","id":"","serial":0}`},
		{api.Verified{}, `{"versions":0}`},
		{api.Attribute{Path: "password", Action: api.Changed, Sensitive: true}, `{"path":"password","action":"changed","sensitive":true}`},
		{api.Version{Workspace: ws, Position: "p"}, `{"workspace":"acme/prod","id":"","serial":0,"lineage":"","time":"0001-01-01T00:00:00Z","size":0,` +
			`"sha256":"","md5":"","source":{"kind":""},"live":false,"render":{"status":"","resources":0},"publish":{"status":""}}`},
	} {
		if got := encode(t, c.value); got != c.want {
			t.Errorf("%T is %s, want %s", c.value, got, c.want)
		}
	}
}

func TestARenderIsPendingUntilItHasAnyResult(t *testing.T) {
	t.Parallel()
	for status, want := range map[api.RenderStatus]bool{"": true, api.RenderPending: true, api.Rendered: false, api.RenderUnsupported: false, api.RenderFailed: false} {
		if got := (api.Render{Status: status}).Pending(); got != want {
			t.Errorf("%q: got %v", status, got)
		}
	}
}
