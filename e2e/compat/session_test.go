//go:build e2e

package compat_test

import (
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/s3test"
	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

// The same script runs three times. The release on its own gives the outputs that the other two runs must still have.
func TestTheReleasedCLIWorksAndNoOutputLosesAField(t *testing.T) {
	t.Parallel()
	forEachRelease(t, func(t *testing.T, released, current build) {
		bucket := bucketWithState(t, s3test.Start(t))
		want := runSession(t, released, released, bucket)
		for command, h := range released.commands(t, "statemill") {
			if len(h.subcommands) == 0 && !want.ran(command) {
				t.Errorf("the script does not run `%s`", command)
			}
			if _, printsJSON := h.flags["--json"]; printsJSON && !want.ran(command, "--json") {
				t.Errorf("the script does not run `%s --json`", command)
			}
		}
		for name, cli := range map[string]build{"released CLI": released, "current CLI": current} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				got := runSession(t, cli, current, bucket)
				for i, step := range want.steps {
					if missing := step.shape.missingFrom(got.steps[i].shape); len(missing) > 0 {
						t.Errorf("step %d, %s: these hold only for the release:\n\t%s", i, step.name, strings.Join(missing, "\n\t"))
					}
				}
			})
		}
	})
}

// session runs the script with one build's CLI against another's server, and records each step.
type session struct {
	*stack.Stack
	t     *testing.T
	cli   build
	steps []step
}

// step is a command or a request, and the shape of its output.
type step struct {
	name  string
	shape shape
}

func (s *session) record(name string) shape {
	s.steps = append(s.steps, step{name, shape{}})
	return s.steps[len(s.steps)-1].shape
}

// ran reports whether a step was the given command, with the given flags among its arguments.
func (s *session) ran(command string, flags ...string) bool {
	return slices.ContainsFunc(s.steps, func(step step) bool {
		lacksFlag := slices.ContainsFunc(flags, func(flag string) bool { return !slices.Contains(strings.Fields(step.name), flag) })
		return strings.HasPrefix(step.name+" ", command+" ") && !lacksFlag
	})
}

// command runs the CLI, which must exit with code. The words of line come first, and then args,
// which may contain spaces. Output that starts like a JSON object is recorded as JSON.
func (s *session) command(code int, line string, args ...string) string {
	s.t.Helper()
	args = append(strings.Fields(line), args...)
	name := "statemill " + strings.Join(args, " ")
	result := s.cli.runCLI(s.t, s.Stack, args...)
	if result.Code != code {
		s.t.Fatalf("%s: exit %d, want %d\n%.2000s%s", name, result.Code, code, result.Out, result.Err)
	}
	recorded := s.record(name)
	if strings.HasPrefix(result.Out, "{") {
		recorded.addJSON(s.t, result.Out)
	} else if slices.Contains(args, "--json") {
		s.t.Fatalf("%s printed no JSON: %q\n%s", name, result.Out, result.Err)
	}
	return result.Out
}

// request sends a method and path with the admin token. The reply must have the given status.
func (s *session) request(status int, request, body string) string {
	s.t.Helper()
	return s.requestAs(stack.AdminToken, status, request, body)
}

func (s *session) requestAs(token string, status int, request, body string, headers ...string) string {
	s.t.Helper()
	reply := s.Send(token, request, body, headers...)
	if reply.Status != status {
		s.t.Fatalf("%s: got %d %.500s, want %d", request, reply.Status, reply.Body, status)
	}
	recorded := s.record(request)
	mediaType, _, _ := mime.ParseMediaType(reply.Header.Get("Content-Type"))
	recorded["the media type is "+mediaType] = true
	for header := range reply.Header {
		if header != "Content-Length" { // Go sets it for short bodies only.
			recorded["there is a header "+header] = true
		}
	}
	if strings.Contains(mediaType, "json") {
		recorded.addJSON(s.t, reply.Body)
	}
	recorded.addMetrics(reply.Body)
	return reply.Body
}

// get is request for a GET that must succeed.
func (s *session) get(path string) string {
	s.t.Helper()
	return s.request(http.StatusOK, "GET "+path, "")
}

// waitUntilIdle waits until every version is rendered, and is either published or held for a
// reason. From then on, the optional fields of a reply do not depend on timing.
func (s *session) waitUntilIdle() {
	s.t.Helper()
	type status struct {
		Queues []struct {
			Queue string
			Jobs  int
		}
	}
	ledgertest.Eventually(s.t, "the server is idle", func() bool {
		for _, q := range fetch[status](s.t, s.Stack, "/v1/status").Queues {
			if q.Jobs > 0 && q.Queue != "wake" { // A workspace that is waiting keeps its job in wake.
				return false
			}
		}
		for _, workspace := range list[struct{ Name string }](s.t, s.Stack, "/v1/workspaces") {
			for _, v := range versions(s.t, s.Stack, workspace.Name) {
				if v.Render.Status == "pending" || v.Publish.Status == "queued" {
					return false
				}
			}
		}
		return true
	})
}

// version has the fields of a version that these tests act on.
type version struct {
	ID      string
	Render  struct{ Status, Fidelity string }
	Publish struct{ Status string }
}

// fetch decodes the reply to a GET, and records nothing.
func fetch[T any](t *testing.T, s *stack.Stack, path string) T {
	t.Helper()
	reply := s.Send(stack.AdminToken, "GET "+path, "")
	if reply.Status != http.StatusOK {
		t.Fatalf("GET %s: %d %s", path, reply.Status, reply.Body)
	}
	return decode[T](t, reply.Body)
}

// list fetches every page of a listing.
func list[T any](t *testing.T, s *stack.Stack, path string) (items []T) {
	t.Helper()
	type page struct {
		Items []T
		Next  string
	}
	for after := ""; ; {
		p := fetch[page](t, s, fmt.Sprintf("%s?after=%s", path, url.QueryEscape(after)))
		items = append(items, p.Items...)
		if p.Next == "" {
			return items
		}
		after = p.Next
	}
}

// versions lists a workspace's versions, oldest first.
func versions(t *testing.T, s *stack.Stack, workspace string) []version {
	t.Helper()
	all := list[version](t, s, "/v1/workspaces/"+workspace+"/versions")
	slices.Reverse(all)
	return all
}
