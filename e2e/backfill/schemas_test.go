package backfill_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/backfill"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/platform/platformtest"
)

// seedRuns makes a workspace with a version for each run.
func seedRuns(s *stack.Stack, workspace string, runs ...platformtest.Run) {
	s.Platform.CreateWorkspace(workspace)
	for i, run := range runs {
		p := past(i+1, awsState)
		p.Run = run.ID
		s.Platform.AddRun(workspace, run)
		s.Platform.Seed(workspace, p)
	}
}

func TestTheBestSchemaIsUsed(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	s.CacheFleetSchemas()
	archive := func(version string) []byte {
		packed, err := platformtest.Archive(fstest.MapFS{
			".terraform.lock.hcl":           {Data: []byte(strings.Replace(fleet.LockFile, fleet.Version, "1.0.0", 1))},
			"envs/prod/.terraform.lock.hcl": {Data: []byte(strings.Replace(fleet.LockFile, fleet.Version, version, 1))},
		})
		stack.Must(t, err)
		return packed
	}
	seedRuns(s, "acme/runs",
		platformtest.Run{ID: "run-a", Schemas: fleet.Schemas(), Configuration: archive("2.0.0")},
		platformtest.Run{ID: "run-a", Schemas: fleet.Schemas(), Configuration: archive("2.0.0")},
		platformtest.Run{ID: "run-b", Schemas: append(fleet.Schemas(), '\n')},
		platformtest.Run{ID: "run-c", Schemas: fleet.Schemas()})
	seedRuns(s, "acme/locks",
		platformtest.Run{ID: "run-d", Configuration: archive("6.99.0")},
		platformtest.Run{ID: "run-e", Configuration: []byte("no archive")},
		platformtest.Run{ID: "run-f", Schemas: []byte("no schemas"), Configuration: archive(fleet.Version)})
	s.Platform.SetWorkingDirectory("acme/locks", "envs/prod/")

	equal(t, "with runs' schemas", load(t, s, 0, "platform", "acme/runs", "--wait").Fidelity, map[string]int{"exact": 4})
	equal(t, "requests for schemas", requests(s, platformtest.StepRunSchemas), 3)
	equal(t, "requests for configurations", requests(s, platformtest.StepConfiguration), 0)
	equal(t, "run schemas stored", strings.Count(s.CLI("schemas", "list"), "0.0.0-run."), 1)

	summary := load(t, s, 0, "platform", "acme/locks", "--wait")
	equal(t, "with lock files", summary.Fidelity, map[string]int{"exact": 1, "inferred": 2})
	equal(t, "missing", summary.Missing, []backfill.MissingSchema{{Provider: fleet.Provider, Version: "6.99.0", StateVersions: 1}})
	contains(t, s.CLI("backfill", "platform", "acme/locks"), fleet.Provider+" 6.99.0, for 1 version", "statemill schemas fetch --missing")
}

func TestAPlatformWithNothingToOfferIsNotAskedForEachVersion(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	const workspaces, each = 12, 10
	for w := range workspaces {
		var runs []platformtest.Run
		for n := range each {
			runs = append(runs, platformtest.Run{ID: fmt.Sprintf("run-%dx%d", w, n)})
		}
		seedRuns(s, fmt.Sprintf("acme/w%d", w), runs...)
	}
	equal(t, "outcomes", outcomes(load(t, s, 0, "platform", "acme", "--rate=0")), [4]int{workspaces * each, 0, 0, 0})
	equal(t, "requests for schemas", requests(s, platformtest.StepRunSchemas), workspaces)
	equal(t, "requests for configurations", requests(s, platformtest.StepConfiguration), workspaces)
}
