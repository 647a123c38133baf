package server_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/statemill/statemill/internal/server/servertest"
)

func TestATimeOutOfRangeIsABadRequest(t *testing.T) {
	t.Parallel()
	f := fixture{Server: servertest.New(t), t: t}
	for at, want := range map[string]int{
		"1969-12-31T23:59:59Z": http.StatusBadRequest, "1970-01-01T00:00:00Z": http.StatusOK,
		"9999-12-31T23:59:59Z": http.StatusOK, "9999-12-31T23:59:59-01:00": http.StatusBadRequest,
	} {
		got := f.call(servertest.AdminToken, "POST WS/history", "prod", "source=dir&time="+url.QueryEscape(at), string(stateOf("prod", 1)))
		if got.Code != want {
			t.Errorf("history at %s: got %d %s, want %d", at, got.Code, got.Body, want)
		}
	}
	// Go reads this offset, and refuses to write it.
	if got := f.call(servertest.AdminToken, "LOCK WS/state", "prod", "", `{"ID":"a","Created":"2025-01-01T00:00:00+24:00"}`); got.Code != http.StatusBadRequest {
		t.Errorf("a lock got %d %s", got.Code, got.Body)
	}
}
