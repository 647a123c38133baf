//go:build e2e

package chaos_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

// node is one nats-server.
type node struct {
	*stack.Process
	name, url, monitor string
	// links forward its routes, in both directions.
	links []*link
}

// dataDir is where JetStream keeps its files, beside the configuration file that is the last argument.
func (n *node) dataDir() string {
	return filepath.Join(filepath.Dir(n.Args[len(n.Args)-1]), "jetstream")
}

// cluster is three NATS servers whose routes pass through links.
type cluster struct {
	t     *testing.T
	nodes []*node
	js    jetstream.JetStream
}

func startCluster(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{t: t}
	// A server keeps its ports across restarts, so they are reserved here until it starts.
	var ports [3]struct{ client, route, monitor net.Listener }
	for i := range ports {
		p := &ports[i]
		p.client, p.route, p.monitor = listen(t), listen(t), listen(t)
		c.nodes = append(c.nodes, &node{name: fmt.Sprint("nats-", i), url: "nats://" + p.client.Addr().String(), monitor: "http://" + p.monitor.Addr().String()})
	}
	// Servers tell each other where to connect, which would bypass the links. They advertise a port that never answers.
	deadEnd := listen(t).Addr()
	var routes [3][]string
	for i, from := range c.nodes {
		for j, to := range c.nodes {
			if i != j {
				l := newLink(t, ports[j].route.Addr().String())
				from.links, to.links = append(from.links, l), append(to.links, l)
				routes[i] = append(routes[i], fmt.Sprintf(`"nats://%s"`, l.listener.Addr()))
			}
		}
	}
	for i, p := range ports {
		for _, reserved := range []net.Listener{p.client, p.route, p.monitor} {
			stack.Must(t, reserved.Close())
		}
		c.nodes[i].Process = stack.NATS(t, fmt.Sprintf("server_name: %s\nlisten: %q\nhttp: %q\ncluster { name: chaos, listen: %q, advertise: %q, routes: [%s] }",
			c.nodes[i].name, p.client.Addr(), p.monitor.Addr(), p.route.Addr(), deadEnd, strings.Join(routes[i], ", ")))
	}

	conn, err := nats.Connect(c.urls(), nats.MaxReconnects(-1))
	stack.Must(t, err)
	t.Cleanup(conn.Close)
	c.js, err = jetstream.New(conn)
	stack.Must(t, err)
	c.awaitHealthy()
	return c
}

func (c *cluster) urls() string {
	var urls []string
	for _, n := range c.nodes {
		urls = append(urls, n.url)
	}
	return strings.Join(urls, ",")
}

// awaitHealthy waits until every node has caught up, and every stream has a leader.
func (c *cluster) awaitHealthy() {
	c.t.Helper()
	ledgertest.Eventually(c.t, "the NATS cluster is healthy", func() bool {
		for _, n := range c.nodes {
			resp, err := http.Get(n.monitor + "/healthz")
			if err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK {
				return false
			}
		}
		ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Second)
		defer cancel()
		streams := c.js.ListStreams(ctx)
		led := true
		for info := range streams.Info() {
			led = led && info.Cluster.Leader != ""
		}
		return led && streams.Err() == nil
	})
}

// leader returns the index of the node that leads the ledger.
func (c *cluster) leader() (index int) {
	c.t.Helper()
	ledgertest.Eventually(c.t, "the ledger has a leader", func() bool {
		stream, err := c.js.Stream(c.t.Context(), "STATEMILL_LEDGER")
		if err != nil {
			return false
		}
		index = slices.IndexFunc(c.nodes, func(n *node) bool { return n.name == stream.CachedInfo().Cluster.Leader })
		return index >= 0
	})
	return index
}
