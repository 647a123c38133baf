package service_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/terraform/statecrypt/statecrypttest"
)

// markedState has the same value in every version, and marks it from serial 2 on.
func markedState(serial int) []byte {
	return fmt.Appendf(nil, `{"version":4,"serial":%d,"lineage":"l","outputs":{"key":{"value":"later-a-secret","type":"string","sensitive":%t}},"resources":[
		{"mode":"managed","type":"terraform_data","name":"app","provider":"provider[\"terraform.io/builtin/terraform\"]",
		"instances":[{"attributes":{"id":"id-%[1]d","input":{"value":"later-a-secret","type":"string"}}}]}]}`, serial, serial > 1)
}

func TestPassphrasesComeAndGo(t *testing.T) {
	t.Parallel()
	const ws = "acme/prod"
	s := stack.Run(t, stack.Options{Encrypted: true})
	env := slices.Clone(s.Ingest.Env)
	restartWith := func(lines ...string) {
		s.Ingest.Env = slices.Clone(env)
		if lines != nil {
			s.Ingest.Env = append(s.Ingest.Env, "STATEMILL_STATE_PASSPHRASE_FILE="+s.File([]byte(strings.Join(lines, "\r\n"))))
		}
		s.Ingest.Stop()
		s.Ingest.Restart()
		s.AwaitIndex()
	}
	hasJSON := func(v api.Version) bool { return v.Render.Status == api.Rendered }
	expectHidden := func() {
		t.Helper()
		for _, command := range []string{
			"get acme/prod serial:1 --redact", "diff acme/prod@serial:1", "log acme/prod terraform_data.app", "changes --json",
			"query SELECT*FROM(resource_history)",
		} {
			if got := s.Try(strings.Fields(command)...); got.Code != 0 && !strings.Contains(got.Err, "--state-passphrase-file") && !strings.Contains(got.Err, "cannot be read") ||
				strings.Contains(got.Out+got.Err, "later-a-secret") {
				t.Errorf("%s: %+v", command, got)
			}
		}
	}

	s.Push(ws, markedState(1))
	second := s.Push(ws, statecrypttest.Encrypt(markedState(2), "first passphrase"))
	third := s.Push(ws, statecrypttest.Encrypt(markedState(3), "second passphrase"))
	s.Await(ws, second.ID, stack.Rendered)
	s.Await(ws, third.ID, stack.Rendered)
	s.Try("get", ws).Expect(t, 1, "--state-passphrase-file")

	restartWith("first passphrase")
	s.Await(ws, second.ID, hasJSON)
	s.Await(ws, third.ID, func(v api.Version) bool { return strings.Contains(v.Render.Message, "no passphrase") })
	s.Try("get", ws, second.ID, "--redact").Expect(t, 1, "no passphrase")
	expectHidden()

	restartWith("first passphrase", "second passphrase")
	s.Await(ws, third.ID, hasJSON)
	expectHidden()
	for command, want := range map[string]string{
		"get acme/prod serial:1 --redact": "id-1", "diff acme/prod": `"id-2"`, "find id-3": "terraform_data.app", "find id-2 --history": "terraform_data.app",
		"log acme/prod --json": `"changed":1`, "log acme/prod terraform_data.app": `"id-3"`, "output acme/prod key": "later-a-secret",
	} {
		if got := s.Try(strings.Fields(command)...); got.Code != 0 || !strings.Contains(got.Out, want) || strings.Contains(got.Out+got.Err, "encrypted") {
			t.Errorf("%s: want %s in %+v", command, want, got)
		}
	}

	restartWith("first passphrase")
	expectHidden()

	restartWith()
	expectHidden()
	// Neither another render nor a version that was never decrypted makes the server forget.
	s.CLI("rerender", ws)
	s.Await(ws, s.Push(ws, statecrypttest.Encrypt(markedState(4), "second passphrase")).ID, stack.Rendered)
	s.AwaitIndex()
	expectHidden()

	restartWith("first passphrase", "second passphrase")
	s.Await(ws, api.Latest, hasJSON)
}

func TestPassphrasesNeedAKey(t *testing.T) {
	t.Parallel()
	s := stack.New(t, stack.Options{})
	s.Try("serve", "--state-passphrase-file", s.File([]byte("a passphrase"))).Expect(t, 2, "needs --key-file")
	if got := s.Try("serve", "--state-passphrase-file", "hunter2"); got.Code != 2 || strings.Contains(got.Err, "hunter2") {
		t.Errorf("with a passphrase in the path's place: %+v", got)
	}
}
