// Package access_test checks who may do what, and that secrets stay where they belong.
package access_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/ledger/ledgertest"
)

func freeAddress(t *testing.T) string { return fmt.Sprint("127.0.0.1:", stack.FreePorts(t, 1)[0]) }

// selfSigned returns the files of a certificate for loopback, which serves as its own authority.
func selfSigned(t *testing.T, s *stack.Stack) (cert, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	stack.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	stack.Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	stack.Must(t, err)
	return s.File(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})), s.File(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

func TestAStageWaitsForNATSAndShowsItsCredentials(t *testing.T) {
	t.Parallel()
	s := stack.New(t, stack.Options{})
	natsAddress, address := freeAddress(t), freeAddress(t)
	cert, key := selfSigned(t, s)
	s.Env = append(s.Env, "STATEMILL_NATS_URL=tls://"+natsAddress, "STATEMILL_NATS_CA="+cert, "STATEMILL_NATS_CERT="+cert, "STATEMILL_NATS_KEY="+key,
		"STATEMILL_NATS_USER=mill", "STATEMILL_NATS_PASSWORD_FILE="+s.File([]byte("hush\n")),
		"STATEMILL_ADMIN_TOKEN=", "STATEMILL_ADMIN_TOKEN_FILE="+s.File([]byte(stack.AdminToken+"\r\n")))

	s.Ingest = stack.Start(t, stack.Binary(t, "ingest"), regexp.MustCompile(`(waiting for NATS)`), s.Env, "--listen", address)
	s.Ingest.Address = "http://" + address
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable, statePath: http.StatusServiceUnavailable} {
		if got := s.Send(stack.AdminToken, "GET "+path, ""); got.Status != want {
			t.Errorf("before NATS is up, %s gives %d", path, got.Status)
		}
	}
	stack.NATS(t, fmt.Sprintf("listen: %s\nauthorization { user: mill, password: hush }\ntls { cert_file: %q, key_file: %q, ca_file: %[2]q, verify: true }", natsAddress, cert, key))
	ledgertest.Eventually(t, "ingest is ready", func() bool { return s.Send("", "GET /readyz", "").Status == http.StatusOK })
	s.Push("acme/prod", ledgertest.State("a", 1, "x"))
	s.Ingest.Stop()

	// Waiting would not help with any of these.
	otherCert, otherKey := selfSigned(t, s)
	for want, args := range map[string][]string{
		"Authorization Violation": {"--nats-password=wrong"},
		"unknown authority":       {"--nats-ca", otherCert},
		"tls":                     {"--nats-cert", otherCert, "--nats-key", otherKey},
	} {
		cmd := exec.CommandContext(t.Context(), stack.Binary(t, "render"), args...)
		cmd.Env = slices.Clone(s.Env)
		if got := stack.Capture(t, cmd); got.Code != 1 || !strings.Contains(got.Err, want) {
			t.Errorf("%v: exit %d, %s", args, got.Code, got.Err)
		}
	}
}

func TestAStageThatWaitsForNATSStopsCleanly(t *testing.T) {
	t.Parallel()
	s := stack.New(t, stack.Options{Env: []string{"STATEMILL_NATS_URL=nats://" + freeAddress(t)}})
	stack.Start(t, stack.Binary(t, "publish"), regexp.MustCompile(`(waiting for NATS)`), s.Env).Stop()
}
