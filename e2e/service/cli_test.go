package service_test

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

func TestTheLocalCLIFindsItsServerAndToken(t *testing.T) {
	t.Parallel()
	s := stack.New(t, stack.Options{Env: []string{"STATEMILL_ADMIN_TOKEN="}})
	if got := s.Try("status"); got.Code != 1 || !strings.Contains(got.Err, "statemill serve") {
		t.Errorf("status with no server: %+v", got)
	}
	server := s.Start("statemill", "serve")
	s.CLI("push", workspace, s.File(state(1, "kept")), "--wait")
	if got := s.Try("serve"); got.Code != 1 || !strings.Contains(got.Err, "another statemill is running") {
		t.Errorf("a second server on the folder: %+v", got)
	}
	server.Stop()
	for path, mode := range files(t, s.Dir) {
		if mode.Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, mode)
		}
	}
	server.Restart()
	if got := s.CLI("get", workspace); !strings.Contains(got, `"value":"kept"`) {
		t.Errorf("after a restart, get prints %s", got)
	}
}

func TestPushConvertsAFileWithAByteOrderMark(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	clean := state(1, "café")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(clean)
	stack.Must(t, err)
	for name, saved := range map[string][]byte{"acme/utf16": utf16, "acme/utf8": append([]byte("\xef\xbb\xbf"), clean...)} {
		s.CLI("push", name, s.File(saved))
		if got := s.CLI("get", name, "--raw"); got != string(clean) {
			t.Errorf("%s has %q", name, got)
		}
	}
}

func TestExitCodes(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	for _, c := range []struct {
		args string
		code int
		text string
	}{
		{"", 2, "--help"},
		{"get", 2, "workspace"},
		{"get acme", 2, "org/name"},
		{"get acme/none", 1, "no versions"},
		{"get acme/none --raw --redact", 2, "--redact"},
		{"push acme/prod missing.tfstate", 1, "missing.tfstate"},
		{"push acme/prod - --pin aws", 2, "ADDR=VERSION"},
		{"retry", 2, "--all"},
		{"status --token wrong", 1, "token"},
		{"serve --publish a/b/c", 2, "pattern"},
		{"serve --publish acme --tfe-token= --data-dir " + t.TempDir(), 2, "TFE_TOKEN"},
	} {
		if got := s.Try(strings.Fields(c.args)...); got.Code != c.code || got.Out != "" || !strings.Contains(got.Err, c.text) {
			t.Errorf("statemill %s: got %+v, want exit %d and %q", c.args, got, c.code, c.text)
		}
	}
}

func TestEveryProcessHasHealthAndMetrics(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{Split: true})
	probe := func(process *stack.Process, path string) stack.Reply {
		s.Ingest = process
		return s.Send("", "GET "+path, "")
	}
	for _, process := range []*stack.Process{s.Ingest, s.Render, s.Publish} {
		probe(process, "/healthz").Expect(t, 200, "ok")
		ledgertest.Eventually(t, "the process is ready", func() bool { return probe(process, "/readyz").Status == 200 })
		probe(process, "/metrics").Expect(t, 200, "go_goroutines")
	}
	stack.Must(t, os.Rename(filepath.Join(s.Dir, "blobs"), filepath.Join(s.Dir, "unmounted")))
	probe(s.Render, "/readyz").Expect(t, 503, "not ready")
	probe(s.Render, "/healthz").Expect(t, 200, "ok")
}

func TestTLS(t *testing.T) {
	t.Parallel()
	cert, key := selfSigned(t)
	s := stack.Run(t, stack.Options{Env: []string{"STATEMILL_TLS_CERT=" + cert, "STATEMILL_TLS_KEY=" + key}})
	if got := s.Try("status"); got.Code != 1 || !strings.Contains(got.Err, "certificate") {
		t.Errorf("status with an untrusted certificate: %+v", got)
	}
	s.Env = append(s.Env, "SSL_CERT_FILE="+cert)
	s.CLI("push", workspace, s.File(state(1, "value")), "--wait")
}

// selfSigned writes out the standard library's test certificate for 127.0.0.1.
func selfSigned(t *testing.T) (certFile, keyFile string) {
	t.Helper()
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	pair := server.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	stack.Must(t, err)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	stack.Must(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), 0o600))
	stack.Must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return certFile, keyFile
}
