package service_test

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/pkg/events"
)

func event(t *testing.T, p events.Persist) []byte {
	t.Helper()
	p.Workspace = stack.Workspace(t, workspace)
	body, err := p.Encode()
	stack.Must(t, err)
	return body
}

func TestTheWritingRules(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	lock := []byte(`{"ID":"held","Who":"ci@runner"}`)
	for _, step := range []struct {
		what, method, path string
		body               []byte
		code               int
		text               string
		head               string
	}{
		{"no state", "GET", statePath, nil, 404, "no state", ""},
		{"the first write", "POST", statePath, state(5, "a"), 200, "accepted", "a"},
		{"the head's bytes", "POST", statePath, state(5, "a"), 200, "unchanged", "a"},
		{"a higher serial", "POST", statePath, state(7, "b"), 200, "accepted", "b"},
		{"the same serial", "POST", statePath, state(7, "c"), 409, "serial 7", "b"},
		{"another lineage", "POST", statePath, ledgertest.State("other", 9, "c"), 409, "lineage", "b"},
		{"a lock that is not held", "POST", statePath + "?ID=gone", state(9, "c"), 409, "not held", "b"},
		{"a stale event", "POST", "/v1/events", event(t, events.Persist{State: state(6, "old")}), 200, `"history"`, "b"},
		{"the stale event again", "POST", "/v1/events", event(t, events.Persist{State: state(6, "old")}), 200, `"history"`, "b"},
		{"a forced event", "POST", "/v1/events", event(t, events.Persist{State: state(2, "d"), Force: true}), 200, "accepted", "d"},
		{"a lock", "LOCK", statePath, lock, 200, "", "d"},
		{"the same lock again", "LOCK", statePath, lock, 200, "", "d"},
		{"another lock", "LOCK", statePath, []byte(`{"ID":"other"}`), 423, `"Who":"ci@runner"`, "d"},
		{"a write with no lock", "POST", statePath, state(20, "e"), 423, "ci@runner", "d"},
		{"a write with another lock", "POST", statePath + "?ID=other", state(20, "e"), 423, "ci@runner", "d"},
		{"a forced event while locked", "POST", "/v1/events", event(t, events.Persist{State: state(20, "e"), Force: true}), 423, "ci@runner", "d"},
		{"the holder, with an older state", "POST", statePath + "?ID=held", ledgertest.State("other", 1, "f"), 200, "accepted", "f"},
		{"the holder's event", "POST", "/v1/events", event(t, events.Persist{State: state(1, "g"), LockID: "held"}), 200, "accepted", "g"},
		{"another's unlock", "UNLOCK", statePath, []byte(`{"ID":"other"}`), 409, `"ID":"held"`, "g"},
		{"the unlock", "UNLOCK", statePath, lock, 200, "", "g"},
		{"the unlock again", "UNLOCK", statePath, lock, 200, "", "g"},
	} {
		t.Log(step.what)
		s.Send(stack.AdminToken, step.method+" "+step.path, string(step.body)).Expect(t, step.code, step.text)
		if step.head != "" {
			s.Send(stack.AdminToken, "GET "+statePath, "").Expect(t, 200, fmt.Sprintf(`{"value":%q`, step.head))
		}
	}
	var kept []string
	for _, v := range s.Versions(workspace) {
		kept = append(kept, fmt.Sprint(v.Serial, v.Live))
	}
	if got, want := strings.Join(kept, ", "), "1 true, 1 true, 2 true, 6 false, 7 true, 5 true"; got != want {
		t.Errorf("the versions are %s, want %s", got, want)
	}
}

func TestBadInputIsRefusedAndStoresNothing(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{Env: []string{"STATEMILL_MAX_STATE_SIZE=4KiB"}})
	blobs := filepath.Join(s.Dir, "blobs")
	before, good := files(t, blobs), state(1, "hunter2")
	for _, bad := range []struct {
		body []byte
		code int
		text string
	}{
		{nil, 400, "empty"},
		{[]byte("hunter2"), 400, "not valid JSON"},
		{[]byte(`["hunter2"]`), 400, "not a JSON object"},
		{good[:len(good)-10], 400, "cut off"},
		{bytes.Repeat(good, 2), 400, "not valid JSON"},
		{append([]byte("\xef\xbb\xbf"), good...), 400, "byte-order mark"},
		{bytes.Replace(good, []byte("hunter2"), []byte("hunter2\xff"), 1), 400, "not UTF-8"},
		{[]byte(`{"lineage":"x"}`), 400, "no serial"},
		{[]byte(`{"serial":1}`), 400, "no lineage"},
		{[]byte(`{"serial":-1,"lineage":"x"}`), 400, "whole number"},
		{[]byte(`{"serial":"1","lineage":"x"}`), 400, "whole number"},
		{[]byte(`{"format_version":"1.0","values":{}}`), 400, "JSON state or a plan"},
		{[]byte(`{"version":3,"serial":1,"lineage":"x","backend":{}}`), 400, "backend's settings"},
		{state(1, strings.Repeat("hunter2", 1000)), 413, "--max-state-size"},
	} {
		for path, body := range map[string][]byte{statePath: bad.body, "/v1/events": event(t, events.Persist{State: bad.body})} {
			got := s.Send(stack.AdminToken, "POST "+path, string(body))
			got.Expect(t, bad.code, bad.text)
			if strings.Contains(got.Body, "hunter2") {
				t.Errorf("the reply quotes the state: %s", got.Body)
			}
		}
	}
	other := md5.Sum([]byte("other"))
	s.Send(stack.AdminToken, "POST "+statePath, string(good), "Content-MD5", base64.StdEncoding.EncodeToString(other[:])).Expect(t, 400, "Content-MD5")
	s.Send(stack.AdminToken, "POST /v1/events", string(good)).Expect(t, 400, "header")
	s.Send(stack.AdminToken, "POST /v1/events", string(event(t, events.Persist{State: good, LockFile: "provider {"}))).Expect(t, 400, "lock file")
	s.Send(stack.AdminToken, "POST /v1/workspaces/acme/a.b/state", string(good)).Expect(t, 400, "not a workspace")
	s.Send(stack.AdminToken, "POST "+statePath, string(good), "Authorization", "Bearer wrong").Expect(t, 401, "token")
	// After a redirect Terraform would report success, and a 404 would pass for an empty workspace.
	for _, path := range []string{"/" + statePath, statePath + "/", "/v1/workspaces/acme/x/../prod/state", "/v1/workspaces/acme/state"} {
		s.Send(stack.AdminToken, "POST "+path, string(good)).Expect(t, 400, "no route")
		s.Send(stack.AdminToken, "GET "+path+"/x/y", "").Expect(t, 400, "no route")
	}
	if after := files(t, blobs); !maps.Equal(before, after) {
		t.Errorf("the blob store went from %v to %v", before, after)
	}
}

func TestAStateThatCannotRenderIsKeptAndBlocksNothing(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{Env: []string{"STATEMILL_PUBLISH=acme"}})
	s.Platform.CreateWorkspace(workspace)
	broken := []byte(`{"version":4,"serial":1,"lineage":"lineage","resources":7}`)
	first := s.Push(workspace, broken)
	newer := s.Push(workspace, []byte(`{"version":5,"serial":2,"lineage":"lineage"}`))
	s.Push(workspace, state(3, "fine"))
	s.Await(workspace, api.Latest, stack.Published)

	if v := s.Await(workspace, first.ID, stack.Published); v.Render.Status != api.RenderFailed || v.Publish.WithJSON {
		t.Errorf("the broken version is %+v", v)
	}
	if v := s.Await(workspace, newer.ID, stack.Published); v.Render.Status != api.RenderUnsupported || v.Render.Reason != "newer_format" {
		t.Errorf("the version in a newer format is %+v", v)
	}
	if raw := s.CLI("get", workspace, first.ID, "--raw"); raw != string(broken) {
		t.Errorf("its raw state is %s", raw)
	}
	s.Send(stack.AdminToken, "GET /v1/workspaces/acme/prod/versions/"+first.ID+"/json", "").Expect(t, 404, "no JSON state")
	ledgertest.Eventually(t, "the failure is listed", func() bool { return strings.Contains(s.CLI("failed"), first.ID) })
	if listed := s.CLI("failed"); strings.Contains(listed, newer.ID) {
		t.Errorf("a newer format is listed as a failure:\n%s", listed)
	}
}
