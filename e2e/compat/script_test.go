//go:build e2e

package compat_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/e2e/s3test"
	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

const (
	hookSecret = "test-hook-secret"
	fleetPin   = fleet.Provider + "=" + fleet.Version

	// prod has ordinary states, and is published. irregular has the states that render badly or not at all.
	prod      = "/v1/workspaces/acme/prod"
	irregular = "/v1/workspaces/lab/irregular"

	encryptedState    = `{"serial":3,"lineage":"l","meta":{},"encrypted_data":"AAAA","encryption_version":"v0"}`
	unrenderableState = `{"version":4,"serial":1,"lineage":"l","resources":[{"mode":"managed","type":"a_b","name":"c","instances":[{"status":"unknown"}]}]}`
)

func fleetState(serial uint64) string {
	return string(fleet.State{Instances: 12, Serial: serial}.Bytes())
}

// irregularState has a provider with no cached schema, a deposed instance, an attribute that its
// schema lacks, attributes that are left out, and a sensitive output. Its values depend on the serial.
func irregularState(serial int) string {
	return fmt.Sprintf(`{"version":4,"terraform_version":"1.15.5","serial":%d,"lineage":"l",
"outputs":{"password":{"value":"secret-%[1]d","type":"string","sensitive":true}},
"resources":[
{"mode":"managed","type":"widget_box","name":"a","provider":"provider[\"registry.terraform.io/hashicorp/widget\"]","instances":[
  {"schema_version":0,"attributes":{"id":"box-%[1]d"}},
  {"schema_version":0,"deposed":"0000000%[1]d","attributes":{"id":"old-box"}}]},
{"mode":"managed","type":"null_resource","name":"extra","provider":"provider[\"registry.terraform.io/hashicorp/null\"]","instances":[
  {"schema_version":0,"attributes":{"id":"%[1]d","triggers":null,"undescribed":true}}]},
{"mode":"managed","type":"null_resource","name":"sparse","provider":"provider[\"registry.terraform.io/hashicorp/null\"]","instances":[
  {"schema_version":0,"attributes":{"id":"sparse"}},
  {"schema_version":0,"deposed":"00000009","attributes":{"id":"sparse"}}]}]}`, serial)
}

// bucketWithState returns the URL of a bucket that holds one state.
func bucketWithState(t *testing.T, server *s3test.Server) string {
	t.Helper()
	name := server.VersionedBucket(t)
	_, err := server.Client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: &name, Key: new("bucket/terraform.tfstate"), Body: strings.NewReader(fleetState(1))})
	stack.Must(t, err)
	return server.URL(name)
}

// runSession uses every command and every route, in states that bring out the optional fields.
func runSession(t *testing.T, cli, server build, bucketURL string) *session {
	t.Helper()
	emptyMirror := httptest.NewServer(http.NotFoundHandler())
	defer emptyMirror.Close()
	s := &session{t: t, cli: cli, Stack: newStack(t, "STATEMILL_SCHEMA_WAIT=0s", "STATEMILL_HOOK_SECRET="+hookSecret, "STATEMILL_MIRROR="+emptyMirror.URL)}
	s.Ingest = server.start(t, s.Stack, "statemill", "serve")
	s.record("statemill serve")
	conn, err := nats.Connect(s.NATS.Address)
	stack.Must(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	stack.Must(t, err)

	s.cacheSchemas()
	s.writeThroughBackend()
	s.writeIrregularStates()
	s.sendPersistEvents(js)
	s.holdPublishing()
	s.adopt()
	s.backfill(bucketURL)
	s.waitUntilIdle()

	s.readStatus()
	s.readVersions()
	s.readHistory()
	s.readSchemas()
	s.readRenderedEvents(js)
	s.useTokens()
	s.runLocalCommands()

	s.replay()
	s.retry()
	s.delete()
	s.verify()
	s.notify()
	s.get("/metrics")
	s.Ingest.Stop()
	s.command(0, "recover")
	return s
}

// folder writes files to a new folder, and returns its path.
func (s *session) folder(files map[string]string) string {
	dir := s.t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		stack.Must(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
		stack.Must(s.t, os.WriteFile(path, []byte(text), 0o600))
	}
	return dir
}

func (s *session) file(text string) string { return s.File([]byte(text)) }

// ids lists the IDs of a workspace's versions, oldest first.
func (s *session) ids(workspace string) (ids []string) {
	for _, v := range versions(s.t, s.Stack, workspace) {
		ids = append(ids, v.ID)
	}
	return ids
}

func (s *session) cacheSchemas() {
	s.command(0, "schemas import --pin "+fleetPin, s.File(fleet.Schemas()))
	s.request(200, "POST /v1/schemas?source=test&pin=hashicorp/aws=6.47.0", string(fleet.Schemas()))
	s.request(409, "POST /v1/schemas?pin="+fleetPin, `{"format_version":"1.0","provider_schemas":{"`+fleet.Provider+`":{"resource_schemas":{"aws_vpc":{"version":0,"block":{}}}}}}`)

	const null = "registry.terraform.io/hashicorp/null"
	plugins := s.t.TempDir()
	stack.Must(s.t, os.MkdirAll(filepath.Dir(filepath.Join(plugins, null)), 0o700))
	stack.Must(s.t, os.Symlink(filepath.Join(tftest.Mirror(), null), filepath.Join(plugins, null)))
	s.command(0, "schemas add", plugins)

	s.command(0, "schemas sync acme/prod", s.folder(map[string]string{".terraform.lock.hcl": fleet.LockFile}))
	s.request(200, "PUT "+irregular+"/pins", `{"hashicorp/widget":"1.0.0"}`)
	s.get(prod + "/pins")
}

func (s *session) writeThroughBackend() {
	const state, lock = prod + "/state", `{"ID":"mine","Who":"me@host","Operation":"OperationTypeApply","Info":"i","Version":"1.15.5","Path":"p","Created":"2026-01-31T12:00:00Z"}`
	s.Platform.CreateWorkspace("acme/prod")
	s.Platform.CreateRun("acme/prod", "run-1")
	s.request(404, "GET "+state, "")
	s.request(200, "POST "+state, fleetState(1))
	s.request(200, "POST "+state, fleetState(1))
	s.request(400, "POST "+state, "not state")

	s.request(200, "LOCK "+state, lock)
	s.request(423, "LOCK "+state, `{"ID":"theirs"}`)
	s.request(423, "POST "+state, fleetState(2))
	s.request(200, "POST "+state+"?ID=mine", fleetState(2))
	s.request(409, "UNLOCK "+state, `{"ID":"theirs"}`)
	s.request(200, "UNLOCK "+state, lock)
	s.request(409, "POST "+state+"?ID=mine", fleetState(3))
	s.request(409, "POST "+state, fleetState(1))

	s.command(0, "push acme/prod --wait --run-id run-1 --pin "+fleetPin, s.file(fleetState(3)))
	if got := s.get(state); got != fleetState(3) {
		s.t.Errorf("the head is not the state that was pushed: %.300s", got)
	}
	s.request(200, "LOCK "+state, lock) // It stays held, so that the status shows a lock.
}

func (s *session) writeIrregularStates() {
	const header = `{"format":1,"workspace":"lab/irregular","run_id":"run-2"}` + "\n"
	s.request(200, "POST /v1/events", header+irregularState(1))
	s.request(200, "POST /v1/events", header+irregularState(2))
	s.request(200, "POST /v1/events", header+irregularState(0)) // It does not follow the head, so it becomes history.
	s.command(0, "push lab/encrypted --wait", s.file(encryptedState))
	s.command(1, "push lab/unrenderable --wait", s.file(unrenderableState))
	s.command(0, "push lab/unpinned --wait", s.file(fleetState(1)))

	// This version is published without JSON state, and its receipt says why.
	s.Platform.CreateWorkspace("acme/partial")
	s.command(0, "push acme/partial --wait", s.file(irregularState(1)))
}

// sendPersistEvents sends one event that is accepted, and three that are kept as failures.
func (s *session) sendPersistEvents(js jetstream.JetStream) {
	header := fmt.Sprintf(`{"format":1,"workspace":"lab/events","providers":{"hashicorp/null":"3.3.0"},"lock_file":%q,"run_id":"run-3","force":true}`+"\n", fleet.LockFile)
	for _, event := range []string{header + fleetState(1), header + "not state", header + "{}", "no header"} {
		_, err := js.Publish(s.t.Context(), "statemill.persist.lab.events", []byte(event))
		stack.Must(s.t, err)
	}
}

// holdPublishing leaves one workspace waiting for the platform's lock, and another stopped.
func (s *session) holdPublishing() {
	s.Platform.CreateWorkspace("acme/waiting")
	s.Platform.SetLock("acme/waiting", platformtest.Lock{User: platformtest.OtherUser, Reason: "maintenance"})
	s.command(0, "push acme/waiting", s.file(fleetState(1)))
	for serial := range uint64(3) {
		s.command(1, "push acme/stopped --wait", s.file(fleetState(serial+1))) // The platform has no such workspace.
	}
}

func (s *session) adopt() {
	s.Platform.CreateWorkspace("acme/adopted")
	_, err := s.Platform.Write("acme/adopted", []byte(fleetState(5)))
	stack.Must(s.t, err)
	s.command(1, "push acme/adopted --wait", s.file(fleetState(1))) // The two sides have diverged.
	s.get("/v1/workspaces/acme/adopted")
	s.command(0, "adopt acme/adopted")
	s.request(200, "POST /v1/workspaces/lab/adopted/adopt?platform_id=sv-1&run_id=run-4", fleetState(1))
}

func (s *session) backfill(bucketURL string) {
	s.Platform.CreateWorkspace("old/platform")
	s.Platform.CreateRun("old/platform", "run-5")
	for i, past := range []platformtest.Past{{Status: platformtest.StatusDiscarded}, {Run: "run-5"}, {TakesJSON: true}} {
		past.Serial, past.CreatedAt = int64(i+1), time.Date(2020, 1, i+1, 0, 0, 0, 0, time.UTC)
		past.State = fleet.State{Instances: 12, Serial: uint64(past.Serial)}.Bytes
		s.Platform.Seed("old/platform", past)
	}
	s.command(0, "backfill platform old --rate 0 --dry-run --json")
	s.command(0, "backfill platform old --rate 0 --attach --json")

	dir := s.folder(map[string]string{
		"dir/terraform.tfstate":    irregularState(1),
		"dir/.terraform.lock.hcl":  `provider "registry.terraform.io/hashicorp/widget" { version = "2.0.0" }`,
		"broken/terraform.tfstate": "<html>",
	})
	s.command(1, "backfill dir --org old --wait --json", dir)
	s.command(0, "backfill bucket --org old --wait --json", bucketURL)
	s.request(200, "POST "+prod+"/history?id=past-1&time=2020-01-01T00:00:00Z&source=dir&source_id=a.tfstate&run_id=run-6&pin="+fleetPin, fleetState(0))
}

func (s *session) readStatus() {
	for _, path := range []string{
		"/healthz", "/readyz", "/v1/status", "/v1/failures", "/v1/workspaces", "/v1/workspaces?limit=1", prod, "/v1/workspaces/acme/stopped",
		"/", "/ui/workspaces", "/ui/workspaces/acme/prod", "/ui/workspaces/acme/prod/diff", "/ui/schemas",
	} {
		s.get(path)
	}
	s.request(400, "GET /v1/unknown", "")
	s.request(404, "GET /v1/workspaces/acme/unknown", "")
	for _, line := range []string{"status", "status --json", "status acme/prod --json", "failed", "failed --json"} {
		s.command(0, line)
	}
}

func (s *session) readVersions() {
	for _, workspace := range list[struct{ Name string }](s.t, s.Stack, "/v1/workspaces") {
		s.command(0, "versions --json", workspace.Name)
		for _, route := range []string{"/versions", "/versions/latest", "/known"} {
			s.get("/v1/workspaces/" + workspace.Name + route)
		}
	}
	s.get(prod + "/versions?limit=1")
	s.get(prod + "/known?limit=1")
	for _, workspace := range []string{"acme/prod", "lab/irregular", "lab/unpinned"} {
		for _, route := range []string{"/json", "/json?redact=true", "/raw", "/report"} {
			s.get("/v1/workspaces/" + workspace + "/versions/latest" + route)
		}
		s.command(0, "get --report", workspace)
	}
	s.request(404, "GET /v1/workspaces/lab/encrypted/versions/latest/json", "")
	if got := s.command(0, "get acme/prod --raw"); got != fleetState(3) {
		s.t.Errorf("get --raw does not print the state that was pushed: %.300s", got)
	}
	for _, line := range []string{"versions acme/prod", "get acme/prod", "get acme/prod past-1 --redact", "export acme/prod --resources", "export lab/irregular --resources --unredacted"} {
		s.command(0, line)
	}
	s.command(0, "export acme/prod --all-versions --to", s.t.TempDir())
}

func (s *session) readHistory() {
	oldIrregular := "lab/irregular@" + s.ids("lab/irregular")[0]
	for _, path := range []string{
		prod + "/versions/latest/diff?from=acme/prod@past-1", irregular + "/versions/latest/diff?from=" + oldIrregular,
		irregular + "/log?address=null_resource.extra", "/v1/workspaces/lab/encrypted/log?address=a_b.c",
		"/v1/find?provider=aws", "/v1/find?id=sparse&type=null_resource&workspaces=lab/*",
	} {
		s.get(path)
	}
	for _, line := range []string{
		"diff acme/prod@past-1 acme/prod@latest", "diff " + oldIrregular + " lab/irregular@latest", "log lab/irregular widget_box.a", "find --provider aws", "find sparse",
	} {
		s.command(0, line)
		s.command(0, line, "--json")
	}
	s.command(1, "diff --exit-code --json acme/prod@latest", s.file(fleetState(9)))
}

func (s *session) readSchemas() {
	for _, path := range []string{"/v1/schemas", "/v1/schemas/missing", "/v1/schemas/wants", "/v1/schemas/wants?limit=1", irregular + "/versions/latest/fits"} {
		s.get(path)
	}
	s.request(200, "POST /v1/schemas/fits?pin="+fleetPin, fleetState(1))
	s.request(422, "POST /v1/schemas/fits", encryptedState)
	s.command(0, "schemas list")
	s.command(0, "schemas list --json")
	s.command(0, "schemas fetch hashicorp/aws@"+fleet.Version)
	s.command(0, "schemas fetch --for", s.file(fleetState(1)))
	s.command(0, "schemas fetch --missing")
}

func (s *session) readRenderedEvents(js jetstream.JetStream) {
	stream, err := js.Stream(s.t.Context(), "STATEMILL_RENDERED")
	stack.Must(s.t, err)
	recorded := s.record("the rendered events")
	for seq := range stream.CachedInfo().State.LastSeq {
		event, err := stream.GetMsg(s.t.Context(), seq+1)
		stack.Must(s.t, err)
		recorded["there is an event on "+event.Subject] = true
		recorded.addJSON(s.t, string(event.Data))
	}
}

func (s *session) useTokens() {
	token := strings.TrimSpace(s.command(0, "tokens create viewer --role redacted --workspaces acme/*"))
	s.requestAs(token, 200, "GET "+prod+"/versions/latest/json?redact=true", "")
	s.requestAs(token, 403, "GET "+prod+"/state", "")
	s.requestAs("unknown", 401, "GET "+prod, "")
	for _, role := range []string{"read", "write", "schemas", "admin"} {
		s.request(200, "POST /v1/tokens", fmt.Sprintf(`{"name":"can-%s","role":%[1]q,"workspaces":"*"}`, role))
	}
	s.request(409, "POST /v1/tokens", `{"name":"viewer","role":"read","workspaces":"*"}`)
	s.get("/v1/tokens")
	s.command(0, "tokens list")
	s.command(0, "tokens list --json")
	s.command(0, "tokens revoke viewer")
	s.request(200, "DELETE /v1/tokens/can-read", "")
}

func (s *session) runLocalCommands() {
	report := filepath.Join(s.t.TempDir(), "report.json")
	s.command(0, "show --report", report, s.file(irregularState(1)))
	text, err := os.ReadFile(report)
	stack.Must(s.t, err)
	s.record("the report of show").addJSON(s.t, string(text))
	s.command(0, "version")
	s.command(0, "completion bash")
	s.command(2, "no-such-command")
}

func (s *session) replay() {
	s.Platform.CreateWorkspace("new/replayed")
	s.command(0, "replay old/platform --to new/replayed --rate 0 --dry-run")
	s.command(0, "replay old/platform --to new/replayed --rate 0 --yes")
	if sent := s.Platform.Versions("new/replayed"); len(sent) != 2 || !bytes.Equal(sent[1].Raw, []byte(fleetState(3))) {
		s.t.Errorf("replay sent %d versions, want 2 that end with the newest", len(sent))
	}
}

func (s *session) retry() {
	stopped := s.ids("acme/stopped")
	s.command(0, "retry acme/stopped --skip", stopped[0])
	s.request(200, "POST /v1/workspaces/acme/stopped/versions/"+stopped[1]+"/skip", "")
	s.request(409, "POST "+prod+"/versions/latest/skip", "")
	s.command(0, "retry acme/stopped")
	s.request(200, "POST /v1/workspaces/acme/stopped/resume", "")

	// The server lists failures by their random IDs, so they are sorted to make each run the same.
	type failure struct{ ID, Stage, Reason string }
	failures := list[failure](s.t, s.Stack, "/v1/failures")
	slices.SortFunc(failures, func(a, b failure) int { return strings.Compare(a.Stage+a.Reason, b.Stage+b.Reason) })
	if len(failures) != 4 {
		s.t.Fatalf("the failures are %v, want three of ingest and one of render", failures)
	}
	s.command(0, "failed --discard", failures[0].ID)
	s.request(200, "DELETE /v1/failures/"+failures[1].ID, "")
	s.request(400, "POST /v1/failures/"+failures[2].ID+"/retry", "")
	s.request(200, "POST /v1/failures/"+failures[3].ID+"/retry", "")
	s.command(0, "retry", failures[3].ID)
	s.command(1, "retry --all") // The remaining event is refused again.

	s.command(0, "rerender lab/irregular --below exact")
	s.command(0, "rerender acme/prod@latest")
	s.request(200, "POST "+prod+"/versions/latest/rerender?bulk=true", "")
	s.waitUntilIdle()
	s.get("/v1/workspaces/acme/stopped/versions")
}

func (s *session) delete() {
	const everything = "/versions?before=2200-01-01T00:00:00Z"
	s.request(423, "DELETE "+prod, "")
	s.request(200, "UNLOCK "+prod+"/state", "")
	s.request(200, "DELETE "+prod+everything+"&dry_run=true", "")
	s.request(200, "DELETE /v1/workspaces/acme/stopped?dry_run=true", "")
	s.request(409, "DELETE "+irregular+"?newest=another", "")
	s.request(200, "DELETE "+irregular+everything, "")
	s.request(200, "DELETE "+irregular, "")
	s.command(0, "delete acme/prod --before 2021-01-01 --dry-run")
	s.command(0, "delete acme/prod --before 2021-01-01 --yes")
	s.command(0, "delete lab/events --yes")
	s.request(404, "GET "+prod+"/versions/past-1", "")
	s.request(404, "GET /v1/workspaces/lab/events/state", "")
}

func (s *session) verify() {
	s.command(0, "verify")
	raw := filepath.Join(s.Dir, "blobs/workspaces/lab/unpinned/raw", s.ids("lab/unpinned")[0]+".zst")
	whole, err := os.ReadFile(raw)
	stack.Must(s.t, errors.Join(err, os.Truncate(raw, 10)))
	s.get("/v1/verify")
	s.command(1, "verify --json")
	s.command(1, "verify --offline --json")
	// With the damage in place, recover would now fail, where the release wrongly reported success.
	stack.Must(s.t, os.WriteFile(raw, whole, 0o600))
}

func (s *session) notify() {
	s.Platform.CreateWorkspace("new/followed")
	_, err := s.Platform.Write("new/followed", []byte(fleetState(1)))
	stack.Must(s.t, err)
	body, signature := platformtest.Notification(hookSecret, "new/followed", "run-7")
	s.requestAs("", 401, "POST /v1/hooks/platform", string(body))
	s.requestAs("", 200, "POST /v1/hooks/platform", string(body), platformtest.SignatureHeader, signature)
	ledgertest.Eventually(s.t, "the notification loads a version", func() bool {
		return s.Send(stack.AdminToken, "GET /v1/workspaces/new/followed/versions/latest", "").Status == http.StatusOK
	})
	s.waitUntilIdle()
}
