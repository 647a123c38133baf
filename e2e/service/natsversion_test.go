package service_test

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

// versionProxy stands in front of a NATS server, and changes the version that it announces.
type versionProxy struct {
	url string

	mu      sync.Mutex
	version string
	clients []net.Conn
}

var announcedVersion = regexp.MustCompile(`"version":"[^"]*"`)

func startVersionProxy(t *testing.T, version string) *versionProxy {
	server := stack.NATS(t, "listen: 127.0.0.1:-1")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	stack.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	p := &versionProxy{url: "nats://" + listener.Addr().String(), version: version}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.mu.Lock()
			p.clients = append(p.clients, client)
			go forwardWithVersion(client, server.Address, p.version)
			p.mu.Unlock()
		}
	}()
	return p
}

func forwardWithVersion(client net.Conn, address, version string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	for lines := bufio.NewReader(server); err == nil; {
		var line string
		line, err = lines.ReadString('\n')
		if strings.HasPrefix(line, "INFO ") {
			line = announcedVersion.ReplaceAllString(line, `"version":"`+version+`"`)
		}
		_, _ = io.WriteString(client, line) // If the client has gone, the next read fails.
	}
}

// announce sets the version for later connections.
func (p *versionProxy) announce(version string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.version = version
}

func (p *versionProxy) dropConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, client := range p.clients {
		_ = client.Close()
	}
}

func TestAnOldNATSServerIsRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	proxy := startVersionProxy(t, "2.11.7")
	s := stack.Run(t, stack.Options{Env: []string{"STATEMILL_NATS_URL=" + proxy.url}})
	s.Push(workspace, state(1, "value"))
	s.Ingest.Stop()
	s.Ingest = nil
	for _, version := range []string{"2.11.6", "2.11.7-RC.1", "2.9.25", "unknown"} {
		proxy.announce(version)
		for _, command := range []string{"serve", "recover"} {
			s.Try(command).Expect(t, 1, "has version "+version+": statemill needs NATS 2.11.7 or later")
		}
	}
}

func TestAnOldNATSServerGetsNoWriteAfterAReconnection(t *testing.T) {
	t.Parallel()
	proxy := startVersionProxy(t, "2.11.10")
	s := stack.Run(t, stack.Options{Env: []string{"STATEMILL_NATS_URL=" + proxy.url}})
	s.Push(workspace, state(1, "value"))

	proxy.announce("2.11.4")
	proxy.dropConnections()
	// The first request arrives while the client is reconnecting.
	expectRetryLater(t, s.Send(stack.AdminToken, "LOCK "+statePath, `{"ID":"refused"}`))
	expectRetryLater(t, s.Send(stack.AdminToken, "POST "+statePath, string(state(2, "refused"))))
	awaitReadiness(t, s, http.StatusServiceUnavailable, "older than 2.11.7")
	ledgertest.Eventually(t, "the log names both versions", func() bool {
		return strings.Contains(s.Ingest.Log(), "has version 2.11.4: statemill needs NATS 2.11.7")
	})

	proxy.announce("2.12.0")
	awaitReadiness(t, s, http.StatusOK, "ok")
	s.Send(stack.AdminToken, "GET "+statePath, "").Expect(t, http.StatusOK, `"serial":1,`)
	s.Send(stack.AdminToken, "LOCK "+statePath, `{"ID":"taken"}`).Expect(t, http.StatusOK, "")
}
