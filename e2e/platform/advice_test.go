//go:build e2e

package platform_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

func platformSerials(s *stack.Stack) (serials []int64) {
	for _, v := range s.Platform.Versions(workspace) {
		serials = append(serials, v.Serial)
	}
	return serials
}

func backendProject(t *testing.T, s *stack.Stack) *tftest.Project {
	project := tftest.New(t, "terraform")
	project.Write("main.tf", resources)
	stack.UseBackend(project, s.URL(), workspace)
	project.Run("init")
	return project
}

// pushEdited changes fields of the state's header, as a person would in an editor.
func pushEdited(project *tftest.Project, fields map[string]string) {
	state := string(project.Run("state", "pull"))
	for name, value := range fields {
		state = regexp.MustCompile(`"`+name+`": [^,]*`).ReplaceAllLiteralString(state, fmt.Sprintf("%q: %s", name, value))
	}
	project.Run("state", "push", "-force", project.Write("edited.json", state))
}

// followAdvice does what a message says for keeping statemill's state.
func followAdvice(t *testing.T, s *stack.Stack, project *tftest.Project, message string) {
	t.Helper()
	if command := regexp.MustCompile("`statemill (retry [^`]*)`").FindStringSubmatch(message); command != nil {
		s.CLI(strings.Fields(command[1])...)
	}
	fields := map[string]string{}
	for _, change := range regexp.MustCompile(`its (serial|lineage) to (?:at least )?("[^"]*"|\d+)`).FindAllStringSubmatch(message, -1) {
		fields[change[1]] = change[2]
	}
	if len(fields) == 0 {
		t.Fatalf("this names no change: %s", message)
	}
	pushEdited(project, fields)
}

func TestTheAdviceEndsAStop(t *testing.T) {
	t.Parallel()
	for reason, edit := range map[string]map[string]string{"serial_not_rising": {"serial": "1"}, "lineage_changed": {"lineage": `"another"`}} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			s := stack.Run(t, stack.Options{Platform: platformtest.HCP, Env: []string{"STATEMILL_PUBLISH=acme"}})
			s.Platform.CreateWorkspace(workspace)
			project := backendProject(t, s)
			project.Run("apply", "-auto-approve", "-var=size=1")
			pushEdited(project, map[string]string{"serial": "20"})
			s.Await(workspace, api.Latest, stack.Published)

			pushEdited(project, edit)
			project.Run("apply", "-auto-approve", "-var=size=2")
			s.Await(workspace, api.Latest, func(v api.Version) bool { return v.Publish.Status == api.PublishBlocked && v.Publish.Reason == reason })
			followAdvice(t, s, project, s.CLI("status"))
			s.Await(workspace, api.Latest, stack.Published)
			project.Run("apply", "-auto-approve", "-var=size=3")
			s.Await(workspace, api.Latest, stack.Published)
			if serials := platformSerials(s); len(serials) != 4 || !slices.IsSorted(serials) {
				t.Errorf("the platform has the serials %v", serials)
			}
		})
	}
}

func TestAdoptWarnsOfASerialThatThePlatformHasPassed(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{Env: []string{"STATEMILL_PUBLISH=acme"}})
	s.Platform.CreateWorkspace(workspace)
	s.Platform.Seed(workspace, platformtest.Past{Serial: 11, State: func() []byte { return ledgertest.State("lineage", 9, "rolled back") }})
	adopted := s.Try("adopt", workspace)
	adopted.Expect(t, 0, "serial 11, but the file says 9, so it will refuse the next 2 versions")
	project := backendProject(t, s)
	followAdvice(t, s, project, adopted.Err)
	project.Run("apply", "-auto-approve", "-var=size=1")
	s.Await(workspace, api.Latest, stack.Published)
}

func TestOneWorkspaceOnThePlatformIsOneHere(t *testing.T) {
	t.Parallel()
	for want, commands := range map[string][]string{
		"mycompany/prod": {"adopt mycompany/prod", "backfill platform mycompany/prod", "backfill platform mycompany/p*", "backfill platform MyCompany/Prod"},
		"MYCOMPANY/prod": {"backfill platform MYCOMPANY/prod", "adopt MYCOMPANY/prod"},
		"MyCompany/Prod": {"backfill platform mycompany", "adopt mycompany/prod"},
	} {
		s := stack.Run(t, stack.Options{})
		s.Platform.CreateWorkspace("MyCompany/Prod")
		for serial := range uint64(2) {
			_, err := s.Platform.Write("MyCompany/Prod", ledgertest.State("lineage", serial+1, "text"))
			stack.Must(t, err)
		}
		for _, command := range commands {
			if result := s.Try(strings.Fields(command)...); result.Code != 0 {
				result.Expect(t, 1, "Run `statemill adopt "+want+"`")
				s.CLI("adopt", want)
			}
		}
		names, err := s.Client().Names(t.Context(), "*")
		if got := fmt.Sprint(names); err != nil || got != "["+want+"]" {
			t.Errorf("after %q, the workspaces are %s, %v", commands, got, err)
		}
		s.Send(stack.AdminToken, "GET /v1/workspaces/"+want+"/state", "").Expect(t, 200, `"serial":2`)
	}
}
