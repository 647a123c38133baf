package platform_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/statemill/statemill/internal/terraform/platform"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

// withFakeClock runs a test whose client calls the stand-in without a socket.
func withFakeClock(t *testing.T, opts platformtest.Options, test func(fixture)) {
	t.Parallel()
	f := start(t, opts)
	synctest.Test(t, func(t *testing.T) {
		f.T = t
		f.client = f.directClient()
		test(f)
	})
}

func (f fixture) directClient() *platform.Client {
	return connect(f.T, platform.Config{Address: f.server.URL, Token: platformtest.Token, Transport: f.server})
}

// deliver sends a version under a lock of its own.
func (f fixture) deliver(sender *platform.Sender, serial int64) {
	f.Helper()
	session := &platform.Session{Sender: sender, Org: "acme", Name: "network", Reason: "test"}
	session.OwnsReason = func(_ context.Context, reason string) (bool, error) { return reason == session.Reason, nil }
	_, err := session.Deliver(f.Context(), platform.Delivery{
		Draft: draft(serial), SHA256: fmt.Sprintf("%x", sha256.Sum256(state(serial))),
		Check: func(platform.Version, string) error { return nil },
	})
	if err := errors.Join(err, session.Release(f.Context())); err != nil {
		f.Fatal(err)
	}
}

func (f fixture) requireVersions(finalized, unfinished int) {
	f.Helper()
	if got, want := fmt.Sprint(len(f.server.Versions(name)), len(f.server.Unfinished(name))), fmt.Sprint(finalized, unfinished); got != want || f.server.Lock(name).Held() {
		f.Errorf("finalized and unfinished versions are %s, want %s; the lock is %+v", got, want, f.server.Lock(name))
	}
}

func TestClientsShareTheAdvertisedLimit(t *testing.T) {
	withFakeClock(t, platformtest.Options{RateLimit: 30}, func(f fixture) {
		start := time.Now()
		var clients sync.WaitGroup
		for range 3 {
			client := f.directClient()
			client.ShareRate(3)
			clients.Go(func() {
				for range 90 {
					if _, err := client.Workspace(f.Context(), "acme", "network"); err != nil {
						f.Error(err)
					}
				}
			})
		}
		clients.Wait()
		// Each client sends one request before it knows the limit.
		if counts := f.server.Requests(); counts.Limited > 3 || time.Since(start) > 11*time.Second {
			f.Errorf("got %+v in %v", counts, time.Since(start))
		}
	})
}

func TestA429IsWaitedOut(t *testing.T) {
	withFakeClock(t, platformtest.Options{}, func(f fixture) {
		for reset, want := range map[string]time.Duration{"2.5": 2500 * time.Millisecond, "soon": time.Second, "86400": time.Minute} {
			f.server.Inject(platformtest.Fault{Times: 1, Status: http.StatusTooManyRequests, Header: http.Header{"X-Ratelimit-Reset": {reset}}})
			start := time.Now()
			if _, err := f.client.Workspace(f.Context(), "acme", "network"); err != nil || time.Since(start) != want {
				f.Errorf("with the reset %q, got %v after %v", reset, err, time.Since(start))
			}
		}
	})
}

func TestASenderLearnsHowLongFinalizingTakes(t *testing.T) {
	withFakeClock(t, platformtest.Options{FinalizeAfter: time.Second}, func(f fixture) {
		sender, start := &platform.Sender{Client: f.client}, time.Now()
		for serial := range int64(100) {
			f.deliver(sender, serial)
		}
		f.requireVersions(100, 0)
		// Polling from the moment of the upload would take about eight reads for each version.
		if reads := f.server.Requests().ByStep[platformtest.StepReadVersion]; reads > 200 || time.Since(start) > 150*time.Second {
			f.Errorf("100 versions took %d reads and %v", reads, time.Since(start))
		}
	})
}

func TestAnUploadWhoseReplyIsLostIsNotRepeated(t *testing.T) {
	withFakeClock(t, platformtest.Options{FinalizeAfter: 3 * time.Second}, func(f fixture) {
		f.server.Inject(platformtest.Fault{Step: platformtest.StepUploadRaw, Times: 1, At: platformtest.After, Status: http.StatusBadGateway})
		f.deliver(&platform.Sender{Client: f.client, SettleTime: 5 * time.Second}, 1)
		f.requireVersions(1, 0)
	})
}

func TestTakingOverALockWaitsForAnUploadedVersion(t *testing.T) {
	withFakeClock(t, platformtest.Options{FinalizeAfter: 3 * time.Second}, func(f fixture) {
		if err := f.client.Upload(f.Context(), f.pending(1).RawUpload, content(state(1))); err != nil {
			f.Fatal(err)
		}
		f.deliver(&platform.Sender{Client: f.client, SettleTime: 5 * time.Second}, 1)
		f.requireVersions(1, 0)
	})
}

func TestTakingOverALockReplacesAVersionThatWasNeverUploaded(t *testing.T) {
	withFakeClock(t, platformtest.Options{}, func(f fixture) {
		f.pending(1)
		f.deliver(&platform.Sender{Client: f.client, SettleTime: 5 * time.Second}, 1)
		f.requireVersions(1, 1)
	})
}
