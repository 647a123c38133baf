//go:build e2e

package clouds_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/cloudtest"
	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/pipeline/backfill"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

const stateKey, workspace = "team/vpc.tfstate", "acme/vpc"

// state has no resources, so it is exact with no schema.
func state(serial uint64) []byte { return ledgertest.State("one", serial, "text") }

// load runs a backfill, and returns how many versions it loaded and how many it found present.
func load(t *testing.T, s *stack.Stack, location string) [2]int {
	t.Helper()
	var summary backfill.Summary
	stack.Must(t, json.Unmarshal([]byte(s.CLI("backfill", "bucket", location, "--org=acme", "--wait", "--json")), &summary))
	return [2]int{summary.Outcomes.Loaded, summary.Outcomes.Present}
}

// serials lists the workspace's live versions or its history versions, oldest first.
func serials(s *stack.Stack, live bool) (all []uint64) {
	for _, v := range slices.Backward(s.Versions(workspace)) {
		if v.Live == live {
			all = append(all, v.Serial)
		}
	}
	return all
}

func TestServeOnABucket(t *testing.T) {
	on(t, emulators, func(t *testing.T, _ string, server *cloudtest.Server) {
		location := server.URL(t, server.NewBucket(t, false).Name+"/statemill")
		s := stack.New(t, stack.Options{Env: server.Env})
		s.Ingest = s.Start("statemill", "serve", "--blob-url", location)
		for serial := range uint64(2) {
			s.CLI("push", workspace, s.File(state(serial+1)))
			s.Await(workspace, api.Latest, stack.Rendered)
		}
		s.Ingest.Restart()
		equal(t, "raw state", s.CLI("get", workspace, "--raw"), string(state(2)))
		s.Try("get", workspace).Expect(t, 0, `"format_version"`)
		s.Try("verify").Expect(t, 0, "checked 2 versions")

		keys := collect(t, cloudtest.Open(t, location).CurrentObjects(t.Context(), "statemill/"))
		raw := 0
		for _, o := range keys {
			raw += strings.Count(o.Key, "/raw/")
		}
		equal(t, "raw states in the bucket", raw, 2)
	})
}

func TestBackfill(t *testing.T) {
	on(t, sources, func(t *testing.T, _ string, server *cloudtest.Server) {
		remote, s := server.NewBucket(t, true), stack.Run(t, stack.Options{Env: server.Env})
		location := server.URL(t, remote.Name+"/team")
		// Several fall in one second, and a rollback is among them.
		written := []uint64{1, 2, 5, 2, 3}
		for _, serial := range written {
			remote.Apply(stateKey, state(serial))
			remote.Plan(stateKey)
		}
		remote.Apply("elsewhere/vpc.tfstate", state(9))
		equal(t, "loaded and present", load(t, s, location), [2]int{5, 0})
		equal(t, "serials", serials(s, false), written)

		remote.Plan(stateKey)
		equal(t, "loaded and present after a plan", load(t, s, location), [2]int{0, 5})
		remote.Apply(stateKey, state(4))
		equal(t, "loaded and present after an apply", load(t, s, location), [2]int{1, 5})
		equal(t, "serials after it", serials(s, false), append(written, 4))
	})
}
