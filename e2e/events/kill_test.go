//go:build e2e

package events_test

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/pkg/events"
)

func TestEveryVersionReachesAFailingReceiverWhileTheStagesAreKilled(t *testing.T) {
	t.Parallel()
	const workspaces, each, kills = 10, 100, 12
	s := stack.Run(t, stack.Options{Split: true, Env: []string{"STATEMILL_LEASE=2s"}})
	var (
		mu       sync.Mutex
		random   = rand.New(rand.NewPCG(1, 2))
		verifier *standardwebhooks.Webhook
		// taken maps a version to its event's ID.
		taken   = map[string]string{}
		refused int
	)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // The sender was killed.
		}
		mu.Lock()
		defer mu.Unlock()
		var e api.Event
		if err := verifier.Verify(body, r.Header); err != nil || json.Unmarshal(body, &e) != nil || e.Data.Changes == nil {
			t.Errorf("got %s: %v", body, err)
			return
		}
		version := fmt.Sprint(e.Data.Workspace, " ", e.Data.Version.Serial)
		if earlier, again := taken[version]; again && earlier != e.ID {
			t.Errorf("%s came as %s and as %s", version, earlier, e.ID)
		}
		switch random.IntN(10) {
		case 0:
			refused++
			w.WriteHeader(http.StatusInternalServerError)
		case 1:
			refused++
			panic(http.ErrAbortHandler)
		default:
			taken[version] = e.ID
		}
	}))
	defer receiver.Close()
	mu.Lock()
	var err error
	verifier, err = standardwebhooks.NewWebhook(strings.TrimSpace(s.CLI("webhooks", "create", "flaky", "--url", receiver.URL, "--workspaces", "*")))
	mu.Unlock()
	stack.Must(t, err)

	var written atomic.Int64
	var writers sync.WaitGroup
	for n := range workspaces {
		ws, client := stack.Workspace(t, fmt.Sprint("acme/w", n)), s.Client()
		writers.Go(func() {
			for serial := 0; serial < each && t.Context().Err() == nil; {
				if _, err := client.Persist(t.Context(), events.Persist{Workspace: ws, State: state(serial)}); err == nil {
					serial++
					written.Add(1)
				}
			}
		})
	}
	for n := range kills {
		ledgertest.Eventually(t, "more is written", func() bool { return written.Load() >= int64((n+1)*workspaces*each/(kills+1)) })
		[]*stack.Process{s.Render, s.Ingest}[n%2].Restart()
	}
	writers.Wait()
	ledgertest.Eventually(t, "every version has been taken", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(taken) == workspaces*each && refused > 0
	})
	if failed := s.CLI("failed"); failed != "" {
		t.Errorf("jobs failed:\n%s", failed)
	}
}
