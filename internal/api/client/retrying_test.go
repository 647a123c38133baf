package client_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/helpers/iters"
)

// retrying returns a client whose first call has succeeded, and a count of its notes to the user.
func retrying(t *testing.T, s server) (_ *client.Retrying, notes *int) {
	t.Helper()
	c, notes := connect(t, func(*http.Request) *http.Response { return reply(http.StatusOK, "{}") }), new(0)
	r, err := c.Retrying(t.Context(), func(string, ...any) { *notes++ })
	if err != nil {
		t.Fatal(err)
	}
	c.SetTransport(s)
	return r, notes
}

func TestRetryingDoesNotWaitForItsFirstCall(t *testing.T) {
	t.Parallel()
	calls := 0
	_, err := connect(t, func(*http.Request) *http.Response {
		calls++
		return nil
	}).Retrying(t.Context(), t.Logf)
	if err == nil || calls != 1 {
		t.Errorf("got %v after %d calls", err, calls)
	}
}

func TestHowLongRetryingWaits(t *testing.T) {
	t.Parallel()
	// A phase is how the server answers until some time after the start. Status 0 refuses the connection.
	type phase struct {
		until  time.Duration
		status int
		body   string
	}
	const minute = time.Minute
	for name, c := range map[string]struct {
		phases []phase
		want   string
		after  time.Duration
	}{
		"a busy server":          {[]phase{{10 * minute, 503, queueFull}}, "success", 10 * minute},
		"a restart":              {[]phase{{minute, 0, ""}}, "success", minute},
		"a server that is gone":  {[]phase{{10 * minute, 0, ""}}, "fatal", 2 * minute},
		"a proxy with no server": {[]phase{{10 * minute, 503, "<html>"}}, "fatal", 2 * minute},
		"busy, then a restart":   {[]phase{{5 * minute, 503, queueFull}, {6 * minute, 0, ""}}, "success", 6 * minute},
		"a revoked token":        {[]phase{{minute, 401, `{"code":"unauthorized","message":"no"}`}}, "fatal", 0},
		"a bad request":          {[]phase{{minute, 400, `{"code":"bad_request","message":"no"}`}}, "error", 0},
		"the server's own error": {[]phase{{minute, 500, `{"code":"internal","message":"no"}`}}, "error", 0},
		"the caller's deadline":  {[]phase{{2 * time.Hour, 503, queueFull}}, "error", 20 * minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				r, notes := retrying(t, func(*http.Request) *http.Response {
					for _, p := range c.phases {
						switch {
						case time.Since(start) >= p.until:
						case p.status == 0:
							return nil
						default:
							return reply(p.status, p.body)
						}
					}
					return reply(http.StatusOK, "{}")
				})
				ctx, cancel := context.WithTimeout(t.Context(), 20*minute)
				defer cancel()
				_, err := iters.Collect(r.Versions(ctx, prod))
				got, waited := "success", time.Since(start)
				if errors.As(err, new(client.FatalError)) {
					got = "fatal"
				} else if err != nil {
					got = "error"
				}
				if got != c.want || waited < c.after || waited > c.after+3*time.Second {
					t.Errorf("got %s (%v) after %v, want %s after %v", got, err, waited, c.want, c.after)
				}
				if most := int(c.after/(30*time.Second)) + 1; *notes > most || (*notes == 0) != (c.after == 0) {
					t.Errorf("the user got %d notes in %v", *notes, waited)
				}
			})
		})
	}
}

func TestADownloadThatIsCutOffStartsAgain(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		bodies := []io.Reader{io.MultiReader(strings.NewReader("the wh"), iotest.ErrReader(io.ErrUnexpectedEOF)), strings.NewReader("the whole state")}
		r, _ := retrying(t, func(*http.Request) *http.Response {
			resp := reply(http.StatusOK, "")
			resp.Body, bodies = io.NopCloser(bodies[0]), bodies[1:]
			return resp
		})
		raw, err := r.Raw(t.Context(), prod, "v-1")
		if err != nil {
			t.Fatal(err)
		}
		defer raw.Close()
		if raw.Size() != int64(len("the whole state")) {
			t.Errorf("got %d bytes", raw.Size())
		}
	})
}

func TestAwaitRender(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// The server has jobs in this queue alone.
		queue string
		// The server answers with this status for an hour, and then has the version rendered.
		status int
		want   error
	}{
		"waits behind other renders":           {"bulk", http.StatusOK, nil},
		"waits for a record that is not there": {"recent", http.StatusNotFound, nil},
		"gives up if no render is queued":      {"wake", http.StatusOK, client.ErrNotQueued},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				r, _ := retrying(t, func(req *http.Request) *http.Response {
					switch {
					case req.URL.Path == "/v1/status":
						return reply(http.StatusOK, `{"queues":[{"queue":"live","jobs":0},{"queue":"`+c.queue+`","jobs":3}]}`)
					case time.Since(start) < time.Hour:
						return reply(c.status, `{"render":{"status":"pending"}}`)
					}
					return reply(http.StatusOK, `{"render":{"status":"rendered"}}`)
				})
				render, err := r.AwaitRender(t.Context(), prod, "v-1")
				if !errors.Is(err, c.want) || (render.Status == api.Rendered) != (c.want == nil) {
					t.Errorf("got %+v, %v", render, err)
				}
			})
		})
	}
}

func TestAwaitRenderLooksOnceMoreAfterTheQueuesEmpty(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		status := "pending"
		r, _ := retrying(t, func(req *http.Request) *http.Response {
			if req.URL.Path == "/v1/status" {
				status = "rendered"
			}
			return reply(http.StatusOK, `{"render":{"status":"`+status+`"}}`)
		})
		if render, err := r.AwaitRender(t.Context(), prod, "v-1"); err != nil || render.Status != api.Rendered {
			t.Errorf("got %+v, %v", render, err)
		}
	})
}
