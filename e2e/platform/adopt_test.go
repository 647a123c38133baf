//go:build e2e

package platform_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

func TestACloudWorkspaceIsAdoptedAppliedAndPublished(t *testing.T) {
	inEachMode(t, func(t *testing.T, s *stack.Stack) {
		if got := s.Try("adopt", workspace); got.Code != 1 || !strings.Contains(got.Err, "nothing to adopt") {
			t.Errorf("adopting an empty workspace: %+v", got)
		}
		project := cloudProject(t, s.Platform)
		project.Run("apply", "-auto-approve", "-var=size=1")
		project.Run("apply", "-auto-approve", "-var=size=2")
		before := s.Platform.Versions(workspace)

		s.CLI("adopt", workspace)
		s.CLI("adopt", workspace)
		if versions := s.Versions(workspace); len(versions) != 1 || versions[0].Publish.Status != api.PublishAdopted {
			t.Fatalf("after adopting twice: %+v", versions)
		}
		// As docs/publishing.md says: migrating would start a new lineage.
		stack.Must(t, os.RemoveAll(filepath.Join(project.Dir, ".terraform")))
		stack.UseBackend(project, s.URL(), workspace)
		project.Run("init")
		project.Run("plan", "-detailed-exitcode", "-var=size=2")
		project.Run("apply", "-auto-approve", "-var=size=3")
		s.Await(workspace, api.Latest, stack.Published)

		after := s.Platform.Versions(workspace)
		if len(after) != len(before)+1 {
			t.Fatalf("the platform has %d versions, want %d", len(after), len(before)+1)
		}
		was, now := before[len(before)-1], after[len(after)-1]
		if now.Lineage != was.Lineage || now.Serial <= was.Serial {
			t.Errorf("lineage %s serial %d follows lineage %s serial %d", now.Lineage, now.Serial, was.Lineage, was.Serial)
		}
		if shown := project.Run("show", "-json"); !s.Platform.Options().DiscardJSON && !bytes.Equal(now.JSON, shown) {
			t.Errorf("the platform has\n%s\nand show -json prints\n%s", now.JSON, shown)
		}
		// The platform's own users see the apply.
		cloudProject(t, s.Platform).Run("plan", "-detailed-exitcode", "-var=size=3")
	})
}

func TestSomeoneElsesVersionIsNeverReplaced(t *testing.T) {
	inEachMode(t, func(t *testing.T, s *stack.Stack) {
		s.CLI("push", workspace, s.File(ledgertest.State("lineage", 1, "ours")), "--wait")
		theirs := ledgertest.State("lineage", 2, "theirs")
		_, err := s.Platform.Write(workspace, theirs)
		stack.Must(t, err)

		got := s.Try("push", workspace, s.File(ledgertest.State("lineage", 50, "ours, far ahead")), "--wait")
		if got.Code != 1 || !strings.Contains(got.Err, "diverged") || !strings.Contains(got.Err, "statemill adopt "+workspace) {
			t.Errorf("push --wait: %+v", got)
		}
		if status := s.CLI("status"); !strings.Contains(status, "stopped") || !strings.Contains(status, "diverged") {
			t.Errorf("status:\n%s", status)
		}
		// A retry looks again, and finds the same.
		s.CLI("retry", workspace)
		s.Await(workspace, api.Latest, func(v api.Version) bool { return v.Publish.Status == api.PublishStopped })
		if versions := s.Platform.Versions(workspace); len(versions) != 2 || !bytes.Equal(versions[1].Raw, theirs) || s.Platform.Lock(workspace).Held() {
			t.Fatalf("the platform has %d versions and lock %+v", len(versions), s.Platform.Lock(workspace))
		}

		s.Try("adopt", workspace, "--dry-run").Expect(t, 0, "leaves 1 version unpublished")
		s.Try("get", workspace, "--raw").Expect(t, 0, "ours, far ahead")
		s.Try("adopt", workspace).Expect(t, 0, s.Versions(workspace)[1].ID+", serial 50")
		if head := s.CLI("get", workspace, "--raw"); head != string(theirs) {
			t.Errorf("the head after adopting is %s", head)
		}
		s.CLI("push", workspace, s.File(ledgertest.State("lineage", 3, "after theirs")), "--wait")
		var serials, statuses []any
		for _, v := range s.Platform.Versions(workspace) {
			serials = append(serials, v.Serial)
		}
		for _, v := range s.Versions(workspace) {
			statuses = append(statuses, v.Publish.Status)
		}
		if got, want := fmt.Sprint(serials, statuses), "[1 2 3] [published adopted superseded published]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestAPlatformLockIsWaitedForAndNamed(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{Env: []string{"STATEMILL_PUBLISH=acme"}})
	s.Platform.CreateWorkspace(workspace)
	s.Platform.SetLock(workspace, platformtest.Lock{User: platformtest.OtherUser, Reason: "moving a database"})
	s.Push(workspace, ledgertest.State("lineage", 1, "one"))
	s.Await(workspace, api.Latest, func(v api.Version) bool { return v.Publish.Status == api.PublishWaiting })
	if listed := s.CLI("versions", workspace); !strings.Contains(listed, platformtest.OtherUser) || !strings.Contains(listed, "moving a database") {
		t.Errorf("versions:\n%s", listed)
	}
	s.Platform.SetLock(workspace, platformtest.Lock{})
	s.Await(workspace, api.Latest, stack.Published)
}

func TestEncryptedStateIsServedAndNeverPublished(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{Env: []string{"STATEMILL_PUBLISH=acme"}})
	s.Platform.CreateWorkspace(workspace)
	project := tftest.New(t, "tofu")
	project.Write("main.tf", resources+`
terraform {
  encryption {
    key_provider "pbkdf2" "test" {
      passphrase = "a passphrase for a test"
      iterations = 200000
    }
    method "aes_gcm" "test" { keys = key_provider.pbkdf2.test }
    state { method = method.aes_gcm.test }
  }
}`)
	stack.UseBackend(project, s.URL(), workspace)
	project.Run("init")
	project.Run("apply", "-auto-approve", "-var=size=1")
	project.Run("plan", "-detailed-exitcode", "-var=size=1")

	v := s.Await(workspace, api.Latest, func(v api.Version) bool { return stack.Rendered(v) && v.Publish.Status == api.PublishStopped })
	if v.Render.Status != api.RenderUnsupported || v.Render.Reason != "encrypted" || v.Publish.Reason != "encrypted" {
		t.Errorf("the version is %+v", v)
	}
	if got := s.Try("get", workspace); got.Code != 1 || !strings.Contains(got.Err, "encrypted") {
		t.Errorf("get: %+v", got)
	}
	s.CLI("retry", workspace, "--skip", v.ID)
	s.Await(workspace, api.Latest, func(v api.Version) bool { return v.Publish.Status == api.PublishSkipped })
	if n := len(s.Platform.Versions(workspace)); n != 0 {
		t.Errorf("the platform has %d versions", n)
	}
}
