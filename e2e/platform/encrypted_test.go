//go:build e2e

package platform_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/api"
)

// The accent is a character of its own, in the configuration and in the file.
const tofuPassphrase = " a cafe\u0301  with spaces "

func encryptedProject(t *testing.T, provider, method string) *tftest.Project {
	project := tftest.New(t, "tofu")
	project.Write("main.tf", fmt.Sprintf(`
variable "value" { default = "plain-value-1" }
resource "terraform_data" "app" { input = var.value }
output "id" { value = terraform_data.app.id }
terraform {
  encryption {
    key_provider "pbkdf2" "test" {
      passphrase = "%s"
      iterations = 200000
      %s
    }
    method "aes_gcm" "test" {
      keys = key_provider.pbkdf2.test
      %s
    }
    state { method = method.aes_gcm.test }
  }
}`, tofuPassphrase, provider, method))
	return project
}

func TestEncryptedStateIsReadWithItsPassphrase(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "passphrases")
	stack.Must(t, os.WriteFile(file, []byte("\ufeffanother passphrase\r\n\r\n"+tofuPassphrase+"\r\n"), 0o600))
	s := stack.Run(t, stack.Options{Encrypted: true, Env: []string{"STATEMILL_PUBLISH=acme", "STATEMILL_STATE_PASSPHRASE_FILE=" + file}})
	s.Platform.CreateWorkspace(workspace)
	project := encryptedProject(t, "", "")
	stack.UseBackend(project, s.URL(), workspace)
	project.Run("init")
	project.Run("apply", "-auto-approve")
	project.Run("apply", "-auto-approve", "-var=value=plain-value-2")
	project.Run("plan", "-detailed-exitcode", "-var=value=plain-value-2")
	s.Await(workspace, api.Latest, func(v api.Version) bool { return stack.Rendered(v) && v.Publish.Reason == "encrypted" })

	raw, plain := s.CLI("get", workspace, "--raw"), s.File(project.Run("state", "pull"))
	want := s.CLI("show", plain)
	if !strings.Contains(raw, "encrypted_data") || !strings.Contains(want, "plain-value-2") {
		t.Fatalf("the raw state is %s, and the JSON state %s", raw, want)
	}
	id := string(project.Run("output", "-raw", "id"))
	for _, c := range []struct{ what, got, want string }{
		{"show", s.CLI("show", s.File([]byte(raw))), want},
		{"get", s.CLI("get", workspace), want},
		{"get --redact", s.CLI("get", workspace, "--redact"), s.CLI("show", plain, "--redact")},
	} {
		if c.got != c.want {
			t.Errorf("%s gives %s, want %s", c.what, c.got, c.want)
		}
	}
	if found := s.CLI("find", id); !strings.Contains(found, "terraform_data.app") {
		t.Errorf("find gives %s", found)
	}
	if diff := s.CLI("diff", workspace); !strings.Contains(diff, "plain-value-1") || !strings.Contains(diff, "plain-value-2") {
		t.Errorf("diff gives %s", diff)
	}
	if n := len(s.Platform.Versions(workspace)); n != 0 {
		t.Errorf("the platform has %d versions", n)
	}

	s.AwaitIndex()
	s.Ingest.Stop()
	stack.Must(t, filepath.WalkDir(s.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		for _, value := range []string{"plain-value", id, "with spaces"} {
			if bytes.Contains(data, []byte(value)) {
				t.Errorf("%s has %q", path, value)
			}
		}
		// A compressed blob would hide a value from that search.
		if bytes.HasPrefix(data, []byte("\x28\xb5\x2f\xfd")) || strings.Contains(path, "/json/") && !bytes.HasPrefix(data, []byte("age-encryption.org/")) {
			t.Errorf("%s is not encrypted", path)
		}
		return err
	}))
}

func TestShowReadsEachSettingOfTheEncryptionOrNamesIt(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		provider, method string
		code             int
		want             string
	}{
		{provider: "hash_function = \"sha256\"\nkey_length = 16\nencrypted_metadata_alias = \"other\"", want: "plain-value-1"},
		{method: "aad = [1, 2]", code: 1, want: "has an aad"},
	} {
		s, project := stack.New(t, stack.Options{}), encryptedProject(t, c.provider, c.method)
		project.Run("apply", "-auto-approve")
		state := filepath.Join(project.Dir, "terraform.tfstate")
		if got := s.Try("show", state, "--state-passphrase-file", s.File([]byte(tofuPassphrase))); got.Code != c.code || !strings.Contains(got.Out+got.Err, c.want) {
			t.Errorf("want %q in %+v", c.want, got)
		}
		s.Try("show", state, "--state-passphrase-file", s.File([]byte("wrong"))).Expect(t, 1, "no passphrase")
	}
}
