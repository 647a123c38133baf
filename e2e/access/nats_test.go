// Package access_test checks how the stages authenticate to NATS, and that no secret leaks into
// a log, metric, trace, error or ledger record.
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
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

var waitingForNATS = regexp.MustCompile(`(waiting for NATS)`)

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

func TestAStageWaitsForNATSAndAuthenticates(t *testing.T) {
	t.Parallel()
	s := stack.New(t, stack.Options{})
	// The build can take many seconds, in which another test could take the ports. So it comes first.
	ingest := stack.Binary(t, "ingest")
	ports := stack.FreePorts(t, 2)
	natsAddress, address := fmt.Sprint("127.0.0.1:", ports[0]), fmt.Sprint("127.0.0.1:", ports[1])
	cert, key := selfSigned(t, s)
	s.Env = append(s.Env, "STATEMILL_NATS_URL=tls://"+natsAddress, "STATEMILL_NATS_CA="+cert, "STATEMILL_NATS_CERT="+cert, "STATEMILL_NATS_KEY="+key,
		"STATEMILL_NATS_USER=mill", "STATEMILL_NATS_PASSWORD_FILE="+s.File([]byte("hush\n")),
		"STATEMILL_ADMIN_TOKEN=", "STATEMILL_ADMIN_TOKEN_FILE="+s.File([]byte(stack.AdminToken+"\r\n")))

	s.Ingest = stack.Start(t, ingest, waitingForNATS, s.Env, "--listen", address)
	s.Ingest.Address = "http://" + address
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable, statePath: http.StatusServiceUnavailable} {
		if got := s.Send(stack.AdminToken, "GET "+path, ""); got.Status != want {
			t.Errorf("before NATS is up, %s gives %d", path, got.Status)
		}
	}
	// By default NATS allows only a few seconds for the handshake, which a busy machine can exceed.
	stack.NATS(t, fmt.Sprintf(`listen: %s
authorization { user: mill, password: hush, timeout: 60 }
tls { cert_file: %q, key_file: %q, ca_file: %[2]q, verify: true, timeout: 60 }`, natsAddress, cert, key))
	ledgertest.Eventually(t, "ingest is ready", func() bool { return s.Send("", "GET /readyz", "").Status == http.StatusOK })
	s.Push("acme/prod", ledgertest.State("a", 1, "x"))
	s.Ingest.Stop()

	// A stage exits when NATS refuses its credentials, or when it does not trust NATS, since waiting would not help.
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
	// This listener hangs up on every client. Unlike a free port, it cannot be taken by another test's NATS server.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	stack.Must(t, err)
	defer listener.Close()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			conn.Close()
		}
	}()
	s := stack.New(t, stack.Options{Env: []string{"STATEMILL_NATS_URL=nats://" + listener.Addr().String()}})
	stack.Start(t, stack.Binary(t, "publish"), waitingForNATS, s.Env).Stop()
}
