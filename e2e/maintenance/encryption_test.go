//go:build e2e

package maintenance_test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/natsd"
	"github.com/statemill/statemill/pkg/events"
)

const (
	plantedSecret = "planted-secret-5d41402a"
	ageMagic      = "age-encryption.org/v1"
)

// filesWith lists the files beneath a folder that hold a text, plain or compressed.
func filesWith(t *testing.T, dir, text string) (found []string) {
	t.Helper()
	decoder, err := zstd.NewReader(nil)
	stack.Must(t, err)
	defer decoder.Close()
	stack.Must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path) // Folders give nothing, nor do files that have just been replaced.
		_ = decoder.Reset(bytes.NewReader(data))
		expanded, _ := io.ReadAll(decoder)
		if bytes.Contains(data, []byte(text)) || bytes.Contains(expanded, []byte(text)) {
			found = append(found, path)
		}
		return nil
	}))
	return found
}

// fillWithSecrets stores the secret in every kind of blob that holds state.
func fillWithSecrets(t *testing.T, s *stack.Stack, workspaces []string) {
	listen := fmt.Sprint("127.0.0.1:", stack.FreePorts(t, 1)[0])
	s.Ingest = s.Start("statemill", "serve", "--nats-listen", listen, "--nats-client-password", "password")
	for _, name := range workspaces {
		for serial := range uint64(40) {
			s.Push(name, ledgertest.State("lineage", serial+1, plantedSecret))
		}
	}
	conn, err := nats.Connect("nats://client:password@" + listen)
	stack.Must(t, err)
	defer conn.Close()
	event, err := events.Persist{Workspace: stack.Workspace(t, workspaces[0]), State: ledgertest.State("lineage", 41, plantedSecret)}.Encode()
	stack.Must(t, err)
	for _, message := range [][]byte{event, []byte("not an event: " + plantedSecret)} {
		_, err := conn.Request("statemill.persist."+strings.Replace(workspaces[0], "/", ".", 1), message, nats.DefaultDrainTimeout)
		stack.Must(t, err)
	}
	s.Await(workspaces[0], api.Latest, func(v api.Version) bool { return v.Serial == 41 })
	ledgertest.Eventually(t, "the event is refused, and everything is rendered", func() bool {
		failures, _ := iters.Collect(s.Client().Failures(t.Context()))
		return len(failures) == 1 && len(filesWith(t, filepath.Join(s.Dir, "blobs", "workspaces"), plantedSecret)) == 2*(40*len(workspaces)+1)
	})
}

// leaveEventInNATS stores an event as if the server had stopped before it could refuse it.
func leaveEventInNATS(t *testing.T, s *stack.Stack) {
	server, err := natsd.Start(natsd.Config{Dir: filepath.Join(s.Dir, "nats")}, zap.NewNop())
	stack.Must(t, err)
	defer server.Close()
	conn, err := server.Connect()
	stack.Must(t, err)
	defer conn.Close()
	_, err = conn.Request("statemill.persist.acme.b", []byte("waiting: "+plantedSecret), nats.DefaultDrainTimeout)
	stack.Must(t, err)
}

func TestRekeyLeavesNoSecretAndChangesNoVersion(t *testing.T) {
	t.Parallel()
	s, workspaces := stack.New(t, stack.Options{}), []string{"acme/a", "acme/b", "acme/c", "acme/d", "acme/e"}
	// This holds both the data folder and the temporary folder.
	home := filepath.Dir(s.Dir)
	fillWithSecrets(t, s, workspaces)
	readAll := func() (all []string) {
		for _, name := range workspaces {
			for _, v := range s.Versions(name) {
				for _, form := range []string{"raw", "json"} {
					all = append(all, s.Send(stack.AdminToken, "GET /v1/workspaces/"+name+"/versions/"+v.ID+"/"+form, "").Body)
				}
			}
		}
		return all
	}
	before := readAll()
	s.Ingest.Kill()
	stack.Must(t, os.WriteFile(filepath.Join(s.Dir, "blobs", ".statemill-tmp", "cut-short"), []byte(plantedSecret), 0o600))
	leaveEventInNATS(t, s)
	if len(filesWith(t, filepath.Join(s.Dir, "nats"), plantedSecret)) == 0 {
		t.Error("NATS's files never had the secret")
	}

	newKey := func() string {
		made := s.Try("keygen")
		made.Expect(t, 0, "you lose the state")
		return s.File([]byte(made.Out))
	}
	first, second := newKey(), newKey()
	s.Ingest = s.Start("statemill", "serve", "--key-file", first)
	hookSecret := strings.TrimSpace(s.CLI("webhooks", "create", "hook", "--url", "http://127.0.0.1:1/"+plantedSecret, "--workspaces", "none"))
	s.Try("verify").Expect(t, 0, "`statemill rekey` encrypts them")
	for _, name := range []string{workspaces[0], workspaces[2]} {
		rekey := s.Command("rekey")
		stack.Must(t, rekey.Start())
		ledgertest.Eventually(t, "rekey has reached "+name, func() bool { return len(filesWith(t, filepath.Join(s.Dir, "blobs", "workspaces", name), ageMagic)) > 0 })
		s.Ingest.Kill()
		if rekey.Wait() == nil {
			t.Logf("rekey ended before the kill in %s", name)
		}
		s.Ingest.Restart()
	}
	s.Try("rekey").Expect(t, 0, "had that key already")
	check := func() {
		t.Helper()
		if found := append(filesWith(t, home, plantedSecret), filesWith(t, home, hookSecret)...); len(found) > 0 {
			t.Errorf("a secret is in %v", found)
		}
		if after := readAll(); len(after) != 402 || strings.Join(after, "") != strings.Join(before, "") {
			t.Error("the versions have changed")
		}
		if verified := s.CLI("verify"); strings.Count(verified, "\n") != 1 || !strings.Contains(verified, "needed for 415 blobs") {
			t.Errorf("verify prints %s", verified)
		}
	}
	check()

	s.Ingest.Stop()
	s.Try("serve").Expect(t, 1, "a key is missing")
	s.Try("serve", "--key-file", second).Expect(t, 1, "a key is missing")
	s.Try("verify", "--offline").Expect(t, 1, "a key is missing")
	s.Try("recover", "--key-file", second).Expect(t, 1, "a key is missing")

	s.Ingest = s.Start("statemill", "serve", "--key-file", second, "--key-file", first)
	s.CLI("rekey")
	s.Ingest.Stop()
	s.Ingest = s.Start("statemill", "serve", "--key-file", second)
	check()

	// This is the advice for a damaged key of NATS.
	s.Ingest.Stop()
	stack.Must(t, os.Truncate(filepath.Join(s.Dir, "nats", "key.age"), 100))
	s.Try("serve", "--key-file", second).Expect(t, 1, "remove the folder")
	stack.Must(t, os.RemoveAll(filepath.Join(s.Dir, "nats")))
	s.CLI("recover", "--key-file", second)
	s.Ingest.Restart()
	check()

	raw := filepath.Join(s.Dir, "blobs", "workspaces", "acme", "e", "raw", s.Versions("acme/e")[0].ID+".zst")
	pipeline := exec.CommandContext(t.Context(), "sh", "-c", `"$1" -d -i "$2" "$3" | "$4" -dc`, "sh", tftest.Program(t, "age"), second, raw, tftest.Program(t, "zstd"))
	stack.Capture(t, pipeline).Expect(t, 0, string(ledgertest.State("lineage", 40, plantedSecret)))
}

func TestEveryPlainFrozenDataFolderCanBeEncrypted(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"testdata/format-1.zip", "testdata/format-1-ca3a130.zip"} {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			s := thaw(t, path)
			s.Env = append(s.Env, "STATEMILL_KEY_FILE="+s.File([]byte(s.CLI("keygen"))))
			s.serve()
			s.CLI("rekey")
			s.checkAnswers()
			equal(t, "blobs with a state's value", filesWith(t, filepath.Join(s.Dir, "blobs"), "secret-2"), nil)
			s.checkItGoesOn()
		})
	}
}

func TestAReplicaWithNoKeyStopsWritingWhenAnotherEncryptsTheStore(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{Split: true})
	s.Await("acme/prod", s.Push("acme/prod", ledgertest.State("lineage", 1, "old")).ID, stack.Rendered)
	keyless, key := s.Ingest, s.File([]byte(s.CLI("keygen")))
	keyed := s.Start("ingest", "--key-file", key)
	s.Send(stack.AdminToken, "POST "+statePath, string(ledgertest.State("lineage", 2, plantedSecret))).Expect(t, http.StatusInternalServerError, "key_missing")
	s.Send("", "GET /readyz", "").Expect(t, http.StatusServiceUnavailable, "--key-file")

	s.Ingest = keyed
	written := s.Push("acme/prod", ledgertest.State("lineage", 2, plantedSecret))
	s.Ingest = keyless
	s.Send(stack.AdminToken, "GET "+statePath, "").Expect(t, http.StatusInternalServerError, "key_missing")
	s.Ingest = keyed
	// The renderer with no key must leave the job for one that has it.
	ledgertest.Eventually(t, "the renderer has tried", func() bool { return strings.Contains(s.Render.Log(), "a key is missing") })
	s.Render.Stop()
	s.Start("render", "--key-file", key)
	if v := s.Await("acme/prod", written.ID, stack.Rendered); v.Render.Status != api.Rendered {
		t.Errorf("the render is %+v", v.Render)
	}
	if found := filesWith(t, s.Dir, plantedSecret); len(found) > 0 {
		t.Errorf("the secret is in %v", found)
	}
}
