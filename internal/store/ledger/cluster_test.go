package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/ledger"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/streams"
	"github.com/statemill/statemill/pkg/events"
)

// proxy carries one server's route to another over loopback, until it is cut.
type proxy struct {
	net.Listener
	from, to int

	mu    sync.Mutex
	isCut bool
	conns []net.Conn
}

func newProxy(t *testing.T, from, to int) *proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return &proxy{Listener: listener, from: from, to: to}
}

func (p *proxy) serve(target *server.Server) {
	for {
		in, err := p.Accept()
		if err != nil {
			return
		}
		if !p.forward(in, target) {
			_ = in.Close()
		}
	}
}

func (p *proxy) forward(in net.Conn, target *server.Server) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isCut || target.ClusterAddr() == nil {
		return false
	}
	out, err := net.Dial("tcp", target.ClusterAddr().String())
	if err != nil {
		return false
	}
	p.conns = append(p.conns, in, out)
	pipe := func(dst, src net.Conn) {
		_, _ = io.Copy(dst, src)
		_ = dst.Close()
	}
	go pipe(in, out)
	go pipe(out, in)
	return true
}

// cut keeps the listener open, so that no other test can be given its port.
func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isCut = true
	for _, conn := range p.conns {
		_ = conn.Close()
	}
}

// cluster is three NATS servers that reach each other only through proxies.
type cluster struct {
	servers []*server.Server
	proxies []*proxy
}

func startCluster(t *testing.T) *cluster {
	t.Helper()
	// Servers also dial the addresses that their peers advertise, which would bypass the proxies.
	advertised := newProxy(t, -1, -1)
	advertised.cut()
	go advertised.serve(nil)
	c := &cluster{}
	for from := range 3 {
		options := &server.Options{
			ServerName: fmt.Sprint("server-", from), Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true,
			JetStream: true, StoreDir: t.TempDir(), JetStreamMaxStore: 1 << 40,
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: server.RANDOM_PORT, Advertise: advertised.Addr().String(), PoolSize: -1},
		}
		for to := range 3 {
			if to != from {
				p := newProxy(t, from, to)
				c.proxies = append(c.proxies, p)
				options.Routes = append(options.Routes, &url.URL{Scheme: "nats", Host: p.Addr().String()})
			}
		}
		s, err := server.NewServer(options)
		must(t, err)
		c.servers = append(c.servers, s)
	}
	for _, p := range c.proxies {
		go p.serve(c.servers[p.to])
	}
	for _, s := range c.servers {
		s.Start()
		t.Cleanup(func() {
			s.Shutdown()
			s.WaitForShutdown()
		})
	}
	ledgertest.Eventually(t, "the cluster has formed", func() bool {
		return slices.ContainsFunc(c.servers, func(s *server.Server) bool { return len(s.JetStreamClusterPeers()) == 3 })
	})
	return c
}

// openAtLeader opens a replicated ledger through the server that leads its stream, and returns that server's index.
func (c *cluster) openAtLeader(t *testing.T) (l *ledger.Ledger, leader int) {
	t.Helper()
	cat, config := catalog.New(blobstore.New(blobstore.NewFolder(t.TempDir()))), ledgertest.Config
	config.Replicas = 3
	ledgertest.Eventually(t, "the ledger is open at its leader", func() bool {
		conn, err := nats.Connect("", nats.InProcessServer(c.servers[leader]), nats.Timeout(time.Minute))
		must(t, err)
		t.Cleanup(conn.Close)
		l, err = ledger.Open(t.Context(), conn, cat, config)
		actual := slices.IndexFunc(c.servers, func(s *server.Server) bool {
			return s.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, "STATEMILL_LEDGER")
		})
		isOpen := err == nil && actual == leader
		leader = max(actual, 0)
		return isOpen
	})
	return l, leader
}

func (c *cluster) isolate(index int) {
	for _, p := range c.proxies {
		if p.from == index || p.to == index {
			p.cut()
		}
	}
}

func TestAClusterConfirmsOnlyAHeadThatAMajorityHas(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	l, leader := c.openAtLeader(t)
	old := headOf(t, l, network)
	// The append succeeds only if a confirmation is not itself a change to the workspace.
	must(t, l.Confirm(t.Context(), old))
	must(t, l.Append(t.Context(), old, nextVersion(old)))
	if err := l.Confirm(t.Context(), old); !errors.Is(err, streams.ErrConflict) {
		t.Errorf("confirming an outdated head: got %v, want a conflict", err)
	}
	current := headOf(t, l, network)

	// For some seconds the leader goes on answering reads, while the others may elect a new one and
	// accept writes. The time limit only ends the retries: no length of waiting may give a head.
	c.isolate(leader)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	var reads sync.WaitGroup
	reads.Go(func() {
		if l.Confirm(ctx, current) == nil {
			t.Error("a leader that is cut off confirmed a head")
		}
	})
	for _, ws := range []events.Workspace{network, storage} {
		reads.Go(func() {
			if head, err := l.Head(ctx, ws); err == nil {
				t.Errorf("a leader that is cut off gave the head %+v", head)
			}
		})
	}
	reads.Wait()
}
