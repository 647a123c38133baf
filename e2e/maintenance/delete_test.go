package maintenance_test

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

// keysContaining lists the blob keys that contain text, except those of tombstones.
func keysContaining(t *testing.T, s *stack.Stack, text string) (keys []string) {
	t.Helper()
	stack.Must(t, fs.WalkDir(os.DirFS(filepath.Join(s.Dir, "blobs")), ".", func(key string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(key, text) && !strings.HasPrefix(key, "deleted/") {
			keys = append(keys, key)
		}
		return err
	}))
	return keys
}

func runWithInput(t *testing.T, s *stack.Stack, input string, args ...string) stack.Result {
	t.Helper()
	cmd := s.Command(args...)
	cmd.Stdin = strings.NewReader(input)
	return stack.Capture(t, cmd)
}

func TestDeletingOldVersionsKeepsWhatPublishingNeeds(t *testing.T) {
	t.Parallel()
	s, ids := startPublishing(t, stack.Options{}, 3)
	s.Platform.SetLock(prod, platformtest.Lock{User: platformtest.OtherUser})
	s.Push(prod, state(4))
	s.Push(prod, state(5))
	everything := []string{"delete", prod, "--before", "2999-01-01"}

	s.Try("delete", prod, "--before", "2001-01-01").Expect(t, 0, "0 versions")
	s.Try("delete", prod, "--before", "01/02/2024").Expect(t, 2, "2025-01-31")
	s.Try("delete", prod, "--before", "0001-01-01").Expect(t, 2, "since 1970")
	s.Try(append(everything, "--dry-run")...).Expect(t, 0, "it is waiting to be published")
	runWithInput(t, s, "", everything...).Expect(t, 1, "deleted nothing")
	runWithInput(t, s, "no\n", everything...).Expect(t, 1, ids[0])
	equal(t, "before agreeing", serials(s, prod), []uint64{5, 4, 3, 2, 1})
	runWithInput(t, s, "yes\n", everything...).Expect(t, 0, "Deleted 2 versions")
	equal(t, "versions", serials(s, prod), []uint64{5, 4, 3})
	equal(t, "blobs", append(keysContaining(t, s, ids[0]), keysContaining(t, s, ids[1])...), nil)
	s.Try("verify").Expect(t, 0, "no damage")

	loseNATS(t, s)
	s.CLI("recover")
	s.Platform.SetLock(prod, platformtest.Lock{})
	s.Ingest.Restart()
	s.Await(prod, api.Latest, stack.Published)
	equal(t, "published", publishedSerials(s), []int64{1, 2, 3, 4, 5})
	equal(t, "after recovery", serials(s, prod), []uint64{5, 4, 3})
	s.Try(append(everything, "--yes")...).Expect(t, 0, "it is the head")
	equal(t, "at the end", serials(s, prod), []uint64{5})
	s.Try("verify").Expect(t, 0, "no damage")
}

func TestADeletedWorkspaceIsGoneAndCanStartAgain(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	dir := t.TempDir()
	stack.Must(t, os.WriteFile(filepath.Join(dir, "terraform.tfstate"), state(1), 0o600))
	backfill := []string{"backfill", "dir", dir, "--map", ".=" + prod, "--wait"}
	s.CLI(backfill...)
	s.Push("acme/prod2", state(1))
	s.Push(prod, fleet.State{Instances: 5, Serial: 2}.Bytes()) // It leaves a want for its missing schema.
	s.Await(prod, api.Latest, stack.Rendered)
	stack.Must(t, s.Client().SetPins(t.Context(), stack.Workspace(t, prod), fleet.Pins()))

	s.Send(stack.AdminToken, "LOCK "+statePath, `{"ID":"mine","Who":"an apply"}`).Expect(t, http.StatusOK, "")
	s.Try("delete", prod, "--yes").Expect(t, 1, "an apply")
	s.Send(stack.AdminToken, "UNLOCK "+statePath, "").Expect(t, http.StatusOK, "")
	s.Send(stack.AdminToken, "DELETE /v1/workspaces/acme/prod?before=2001-01-01T00:00:00Z", "").Expect(t, http.StatusBadRequest, "whole workspace")
	s.Send(stack.AdminToken, "DELETE /v1/workspaces/acme/prod?newest=v-older", "").Expect(t, http.StatusConflict, "changed")
	s.Try("delete", prod, "--yes").Expect(t, 0, "Deleted 2 versions")
	equal(t, "blobs", keysContaining(t, s, "acme/prod/"), nil)
	s.Try("delete", prod, "--yes").Expect(t, 1, "has no versions")

	s.Send(stack.AdminToken, "GET "+statePath, "").Expect(t, http.StatusNotFound, "")
	s.Push(prod, state(1))
	s.Try("delete", prod, "--yes").Expect(t, 0, "Deleted 1 version")
	loseNATS(t, s)
	s.CLI("recover")
	s.Ingest.Restart()
	s.Send(stack.AdminToken, "GET "+statePath, "").Expect(t, http.StatusNotFound, "")
	equal(t, "its neighbour", serials(s, "acme/prod2"), []uint64{1})

	s.CLI(backfill...)
	equal(t, "loaded again", serials(s, prod), []uint64{1})
	s.Try("verify").Expect(t, 0, "no damage")
}
