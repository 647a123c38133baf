//go:build e2e

// Package pipeline_test measures serve from a POST to the stand-in platform. The load and the
// stand-in share the machine with it.
package pipeline_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/fixtures/fleet"
)

const (
	workspaces = 50
	instances  = 100
	// each is how many versions a load has for a workspace.
	each = 30
)

func name(workspace int) string { return fmt.Sprintf("acme/live-%d", workspace) }

type bench struct {
	*stack.Stack
	b      *testing.B
	client *http.Client
}

// start keeps no index, unless the options' Env turns it on.
func start(b *testing.B, opts stack.Options) bench {
	opts.Platform.KeepOnlyCurrent = true
	opts.Env = append([]string{"STATEMILL_PUBLISH=acme/live-*", "STATEMILL_INDEX=false"}, opts.Env...)
	s := stack.Run(b, opts)
	s.CacheFleetSchemas()
	for w := range workspaces {
		s.Platform.CreateWorkspace(name(w))
	}
	return bench{s, b, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: workspaces}}}
}

// post writes a state as Terraform's http backend does with no lock.
func (s bench) post(workspace string, state io.Reader) error {
	req, err := http.NewRequestWithContext(s.b.Context(), http.MethodPost, s.URL()+"/v1/workspaces/"+workspace+"/state", state)
	if err != nil {
		return err
	}
	req.SetBasicAuth("bench", stack.AdminToken)
	resp, err := s.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", resp.Status, reply)
	}
	return err
}

// load holds each workspace's next states, made before the clock starts.
type load [workspaces][][]byte

func newLoad(firstSerial int) (l load) {
	for w := range l {
		for n := range each {
			l[w] = append(l[w], fleet.State{Instances: instances, Seed: uint64(w), Serial: uint64(firstSerial + n)}.Bytes())
		}
	}
	return l
}

// postAll posts each workspace's states in order, none before it is due.
func (s bench) postAll(l load, due func(w, n int) time.Time) error {
	var posters errgroup.Group
	for w, states := range l {
		posters.Go(func() error {
			for n, state := range states {
				time.Sleep(time.Until(due(w, n)))
				if err := s.post(name(w), bytes.NewReader(state)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return posters.Wait()
}

// run posts the load evenly at a rate, or with 0 as fast as it is taken, and returns once all is
// published. A latency runs from when the POST was due until the platform finalized the version.
func (s bench) run(l load, perSecond int) (latencies []time.Duration) {
	begin := time.Now()
	due := func(w, n int) time.Time {
		if perSecond == 0 {
			return begin
		}
		return begin.Add(time.Duration(n*workspaces+w) * time.Second / time.Duration(perSecond))
	}
	stack.Must(s.b, s.postAll(l, due))
	for w, states := range l {
		if v := s.Await(name(w), api.Latest, stack.Published); !v.Publish.WithJSON {
			s.b.Fatalf("%s was published without JSON: %s", name(w), v.Publish.Message)
		}
		published := s.Platform.Versions(name(w))
		if !bytes.Equal(published[len(published)-1].Raw, states[len(states)-1]) {
			s.b.Fatalf("%s has other bytes on the platform", name(w))
		}
		for n, v := range published[len(published)-len(states):] {
			latencies = append(latencies, v.FinalizedAt.Sub(due(w, n)))
		}
	}
	slices.Sort(latencies)
	return latencies
}

func percentile(sorted []time.Duration, p int) float64 {
	return float64(sorted[len(sorted)*p/100]) / float64(time.Millisecond)
}
