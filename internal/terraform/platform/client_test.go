package platform_test

import (
	"bytes"
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/statemill/statemill/internal/terraform/platform"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

const name = "acme/network"

type fixture struct {
	*testing.T
	server *platformtest.Server
	client *platform.Client
	id     string
}

func start(t *testing.T, opts platformtest.Options) fixture {
	t.Helper()
	server := platformtest.Start(opts)
	t.Cleanup(server.Close)
	client := connect(t, platform.Config{Address: server.URL, Token: platformtest.Token + "\n", Transport: server.Transport()})
	return fixture{T: t, server: server, client: client, id: server.CreateWorkspace(name)}
}

func connect(t *testing.T, cfg platform.Config) *platform.Client {
	t.Helper()
	client := must(platform.New(cfg))(t)
	t.Cleanup(client.Close)
	return client
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func state(serial int64) []byte {
	return fmt.Appendf(nil, `{"version":4,"serial":%d,"lineage":"l"}`, serial)
}

func content(b []byte) platform.Content {
	return platform.Content{Size: int64(len(b)), Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(b)), nil }}
}

func draft(serial int64) platform.Draft {
	return platform.Draft{
		Serial: serial, Lineage: "l", MD5: fmt.Sprintf("%x", md5.Sum(state(serial))),
		Raw: content(state(serial)), JSON: new(content([]byte(`{"format_version":"1.0"}`))),
		Outputs: []byte(`{"a":{"sensitive":false,"value":1,"type":"number"}}`),
	}
}

// pending locks the workspace and creates a version without uploading it.
func (f fixture) pending(serial int64) platform.Version {
	f.Helper()
	must(f.client.Lock(f.Context(), f.id, "test"))(f)
	return must(f.client.Create(f.Context(), f.id, draft(serial)))(f)
}

func (f fixture) current() (platform.Version, bool, error) {
	return f.client.Current(f.Context(), must(f.client.Workspace(f.Context(), "acme", "network"))(f))
}

func TestNewChecksItsSettingsAndCallsNothing(t *testing.T) {
	t.Parallel()
	f := start(t, platformtest.Options{})
	for want, cfg := range map[string]platform.Config{
		"set TFE_TOKEN":     {Address: f.server.URL, Token: " \n"},
		"copy it again":     {Address: f.server.URL, Token: "hunter2 x"},
		"must be a URL":     {Address: f.server.Host(), Token: "hunter2"},
		"with no user name": {Address: "http://me:hunter2@" + f.server.Host(), Token: "t"},
	} {
		if _, err := platform.New(cfg); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q and no secret", err, want)
		}
	}
	if n := f.server.Requests().API; n != 0 {
		t.Errorf("%d requests were made", n)
	}
}

func TestVersionRoundTrip(t *testing.T) {
	t.Parallel()
	for label, opts := range map[string]platformtest.Options{"uploads": {TLS: true}, "inline": {Inline: true}} {
		t.Run(label, func(t *testing.T) {
			t.Parallel()
			f, ctx := start(t, opts), t.Context()
			f.server.AddRun(name, platformtest.Run{ID: "run-1"})
			if _, ok, err := f.current(); ok || err != nil {
				t.Fatalf("an empty workspace has state: %v, %v", ok, err)
			}
			d := draft(7)
			d.RunID = "run-1"
			must(f.client.Lock(ctx, f.id, "test"))(t)
			created := must(f.client.Create(ctx, f.id, d))(t)
			if created.RawUpload.Offered() == opts.Inline {
				t.Fatalf("upload offered: %v", !opts.Inline)
			}
			if !opts.Inline {
				if err := f.client.Unlock(ctx, f.id); !platform.IsAbout(err, platform.TopicPending) || !platform.IsRefused(err) {
					t.Errorf("unlock with a pending version: %v", err)
				}
				if err := errors.Join(f.client.Upload(ctx, created.JSONUpload, *d.JSON), f.client.Upload(ctx, created.RawUpload, d.Raw)); err != nil {
					t.Fatal(err)
				}
			}
			if err := f.client.Unlock(ctx, f.id); err != nil {
				t.Fatal(err)
			}

			v := must(f.client.Version(ctx, created.ID))(t)
			if v.Status != platform.Finalized || v.Serial != 7 || v.RunID != "run-1" {
				t.Errorf("read back %+v", v)
			}
			body := must(f.client.Download(ctx, v.Raw, d.Raw.Size))(t)
			defer body.Close()
			if got := must(io.ReadAll(body))(t); !bytes.Equal(got, state(7)) {
				t.Errorf("downloaded %s", got)
			}
			if _, err := f.client.Download(ctx, v.Raw, d.Raw.Size-1); !errors.Is(err, platform.ErrTooLarge) {
				t.Errorf("download past the limit: %v", err)
			}
			stored := f.server.Versions(name)[0]
			if string(stored.JSON) != `{"format_version":"1.0"}` || !bytes.Equal(stored.Outputs, d.Outputs) || stored.Forced {
				t.Errorf("stored %+v", stored)
			}
			if n := f.server.Requests().TokensAtStorage; n != 0 {
				t.Errorf("the token reached another origin %d times", n)
			}
		})
	}
}

func TestLockNamesItsHolder(t *testing.T) {
	t.Parallel()
	f := start(t, platformtest.Options{})
	f.server.SetLock(name, platformtest.Lock{User: "ada", Reason: "migrating"})
	if _, err := f.client.Lock(t.Context(), f.id, "mine"); platform.Status(err) != http.StatusConflict {
		t.Errorf("lock: %v", err)
	}
	if err := f.client.Unlock(t.Context(), f.id); platform.Status(err) != http.StatusConflict {
		t.Errorf("unlock: %v", err)
	}
	want := platform.Lock{Held: true, HolderID: "user-ada", HolderName: "ada", Reason: "migrating"}
	if got := must(f.client.Workspace(t.Context(), "acme", "network"))(t).Lock; got != want {
		t.Errorf("got %+v", got)
	}
	f.server.Inject(platformtest.Fault{Step: platformtest.StepReadWorkspace, Times: 1, Status: http.StatusBadRequest})
	want.HolderName = ""
	if got := must(f.client.Workspace(t.Context(), "acme", "network"))(t).Lock; got != want {
		t.Errorf("without includes, got %+v", got)
	}
}

func TestCurrentSkipsAPendingVersion(t *testing.T) {
	t.Parallel()
	f := start(t, platformtest.Options{PendingIsCurrent: true})
	var last platformtest.Version
	for serial := range int64(230) {
		last = must(f.server.Write(name, state(serial)))(t)
	}
	f.pending(500)
	if v, ok, err := f.current(); !ok || v.ID != last.ID {
		t.Errorf("got serial %d, %v, %v", v.Serial, ok, err)
	}
	if n := f.server.Requests().ByStep[platformtest.StepListVersions]; n != 3 {
		t.Errorf("read %d pages, want 3", n)
	}
}

func TestUnreadableStateIsAnErrorAndNotAnEmptyWorkspace(t *testing.T) {
	t.Parallel()
	f := start(t, platformtest.Options{})
	must(f.server.Write(name, state(1)))(t)
	f.server.Inject(platformtest.Fault{Step: platformtest.StepReadCurrent, Status: http.StatusNotFound})
	if _, _, err := f.current(); platform.Status(err) != http.StatusNotFound {
		t.Errorf("got %v", err)
	}
}

func TestOnlyA429IsSentAgain(t *testing.T) {
	t.Parallel()
	for label, tc := range map[string]struct {
		fault   platformtest.Fault
		sent    int
		failure string
	}{
		"429":        {platformtest.Fault{Status: 429, Header: http.Header{"X-Ratelimit-Reset": {"0.01"}}}, 2, ""},
		"500":        {platformtest.Fault{Status: 500}, 1, "500 Internal Server Error"},
		"lost reply": {platformtest.Fault{At: platformtest.After, Drop: true}, 1, "EOF"},
		"redirect":   {platformtest.Fault{Status: 302, Header: http.Header{"Location": {"/api/v2/ping"}}}, 1, "redirects to"},
	} {
		t.Run(label, func(t *testing.T) {
			t.Parallel()
			f := start(t, platformtest.Options{})
			tc.fault.Step, tc.fault.Times = platformtest.StepCreate, 1
			f.server.Inject(tc.fault)
			must(f.client.Lock(t.Context(), f.id, ""))(t)
			_, err := f.client.Create(t.Context(), f.id, draft(1))
			if (err == nil) != (tc.failure == "") || err != nil && !strings.Contains(err.Error(), tc.failure) {
				t.Errorf("got %v, want %q", err, tc.failure)
			}
			if n := f.server.Requests().ByStep[platformtest.StepCreate]; n != tc.sent {
				t.Errorf("sent %d times, want %d", n, tc.sent)
			}
		})
	}
}

func TestErrorsHoldNoSecret(t *testing.T) {
	t.Parallel()
	signed := platformtest.SignedPath + "hunter2"
	for label, fault := range map[string]platformtest.Fault{
		"broken connection": {Drop: true},
		"quoting reply":     {Status: 422, Detail: "bad serial in hunter2 at " + signed},
		"bad redirect":      {Status: 302, Header: http.Header{"Location": {"http://[" + signed}}},
	} {
		t.Run(label, func(t *testing.T) {
			t.Parallel()
			f := start(t, platformtest.Options{})
			must(f.server.Write(name, state(1)))(t)
			current, _, _ := f.current()
			created := f.pending(2)
			for _, fault.Step = range []platformtest.Step{platformtest.StepUploadRaw, platformtest.StepFetch, platformtest.StepCreate} {
				f.server.Inject(fault)
			}
			_, download := f.client.Download(t.Context(), current.Raw, 1<<20)
			_, create := f.client.Create(t.Context(), f.id, draft(3))
			for _, err := range []error{f.client.Upload(t.Context(), created.RawUpload, content(state(2))), download, create} {
				shown := fmt.Sprintf("%v %#v %+v %#v", err, err, created, created)
				if err == nil || strings.Contains(shown, platformtest.SignedPath) || strings.Contains(shown, "hunter2") {
					t.Errorf("got %s", shown)
				}
			}
		})
	}
}

func TestAnUploadIsAbortedIfItsContentIsDamaged(t *testing.T) {
	t.Parallel()
	f := start(t, platformtest.Options{})
	created, damage := f.pending(1), errors.New("hash mismatch")
	body := bytes.Repeat([]byte("x"), 1<<20)
	err := f.client.Upload(t.Context(), created.JSONUpload, platform.Content{Size: 1 << 20, Open: func() (io.ReadCloser, error) {
		return io.NopCloser(io.MultiReader(bytes.NewReader(body), iotest.ErrReader(damage))), nil
	}})
	f.server.Close() // Waits for the request to finish.
	if got := f.server.Unfinished(name)[0].JSON; !errors.Is(err, damage) || got != nil {
		t.Errorf("error %v, and %d bytes were stored", err, len(got))
	}
}

func TestCallsEndWithTheirContextOrAStall(t *testing.T) {
	t.Parallel()
	f := start(t, platformtest.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	f.server.Inject(platformtest.Fault{Hook: func(request context.Context) {
		cancel()
		<-request.Done()
	}})
	if _, err := f.client.Lock(ctx, f.id, ""); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
	shortStall := connect(t, platform.Config{Address: f.server.URL, Token: platformtest.Token, Stall: 20 * time.Millisecond})
	if _, err := shortStall.Lock(t.Context(), f.id, ""); err == nil || !strings.Contains(err.Error(), "silent for 20ms") {
		t.Errorf("stalled: %v", err)
	}
}

func TestRepliesThatTheStandInNeverGives(t *testing.T) {
	t.Parallel()
	plain := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/state" {
			t.Error("state was requested without TLS")
		}
		fmt.Fprint(w, "<html>Sign in</html>")
	}))
	defer plain.Close()
	_, err := connect(t, platform.Config{Address: plain.URL, Token: "t"}).Workspace(t.Context(), "acme", "network")
	if err == nil || !strings.Contains(err.Error(), "check TFE_ADDRESS") {
		t.Errorf("a sign-in page: %v", err)
	}

	secure := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/endless" {
			for range 100 {
				fmt.Fprint(w, strings.Repeat("x", 1000))
			}
			return
		}
		link := map[string]string{"/api/v2/state-versions/clear": plain.URL + "/state", "/api/v2/state-versions/long": "/endless"}[r.URL.Path]
		fmt.Fprintf(w, `{"data":{"type":"state-versions","id":"sv-1","attributes":{"hosted-state-download-url":%q}}}`, link)
	}))
	defer secure.Close()
	client := connect(t, platform.Config{Address: secure.URL, Token: "t", Transport: secure.Client().Transport})
	if _, err := client.Download(t.Context(), must(client.Version(t.Context(), "clear"))(t).Raw, 100); err == nil || !strings.Contains(err.Error(), "without TLS") {
		t.Errorf("a link without TLS: %v", err)
	}
	body := must(client.Download(t.Context(), must(client.Version(t.Context(), "long"))(t).Raw, 100))(t)
	defer body.Close()
	if _, err := io.ReadAll(body); !errors.Is(err, platform.ErrTooLarge) {
		t.Errorf("a download of unstated length: %v", err)
	}
}
