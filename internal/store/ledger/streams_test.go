package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/ledger"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/streams"
	"github.com/statemill/statemill/pkg/events"
)

// installation is a NATS connection and a blob store, on which a test opens the ledger repeatedly.
type installation struct {
	js      jetstream.JetStream
	catalog *catalog.Catalog
}

func newInstallation(t *testing.T, conn *nats.Conn) installation {
	js, err := jetstream.New(conn)
	ledgertest.Must(t, err)
	return installation{js, catalog.New(blobstore.New(blobstore.NewFolder(t.TempDir())))}
}

func (i installation) open(t *testing.T, config streams.Config) (l *ledger.Ledger) {
	t.Helper()
	ledgertest.Eventually(t, "the ledger opens", func() bool {
		var err error
		l, err = ledger.Open(t.Context(), i.js.Conn(), i.catalog, config)
		if !streams.IsUnavailable(err) {
			ledgertest.Must(t, err)
		}
		return err == nil
	})
	return l
}

func (i installation) settings(t *testing.T, name string) jetstream.StreamConfig {
	t.Helper()
	var stream jetstream.Stream
	ledgertest.Eventually(t, name+" answers", func() bool {
		var err error
		stream, err = i.js.Stream(t.Context(), name)
		return err == nil
	})
	return stream.CachedInfo().Config
}

// connectToCluster starts three NATS servers, and connects to one of them.
func connectToCluster(t *testing.T) *nats.Conn {
	// JetStream wants a route in every node's settings, even the first's. This one never answers.
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	ledgertest.Must(t, err)
	t.Cleanup(func() { _ = silent.Close() })
	route := silent.Addr()
	var node *server.Server
	for i := range 3 {
		node, err = server.NewServer(&server.Options{
			ServerName: fmt.Sprint("node", i), Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true,
			JetStream: true, StoreDir: t.TempDir(), JetStreamMaxStore: 1 << 50,
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: server.RANDOM_PORT},
			Routes:  []*url.URL{{Scheme: "nats", Host: route.String()}},
		})
		ledgertest.Must(t, err)
		node.Start()
		t.Cleanup(node.WaitForShutdown)
		t.Cleanup(node.Shutdown)
		if !node.ReadyForConnections(time.Minute) {
			t.Fatal("NATS did not start")
		}
		route = node.ClusterAddr()
	}
	conn, err := nats.Connect("", nats.InProcessServer(node), nats.Timeout(time.Minute))
	ledgertest.Must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	ledgertest.Must(t, err)
	ledgertest.Eventually(t, "the cluster has a leader", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 250*time.Millisecond)
		defer cancel()
		_, err := js.AccountInfo(ctx)
		return err == nil
	})
	return conn
}

func TestADefaultNeverLowersASize(t *testing.T) {
	t.Parallel()
	const mib = 1 << 20
	i := newInstallation(t, ledgertest.Connect(t))
	for _, step := range []struct {
		name          string
		config        streams.Config
		ledger, queue int64
	}{
		{"new streams get the defaults", streams.Config{}, 4096 * mib, 512 * mib},
		{"a value raises", streams.Config{LedgerBytes: 8192 * mib, QueueBytes: 1024 * mib}, 8192 * mib, 1024 * mib},
		{"a default does not lower", streams.Config{}, 8192 * mib, 1024 * mib},
		{"a value lowers only its own streams", streams.Config{LedgerBytes: mib}, mib, 1024 * mib},
		{"a default raises", streams.Config{QueueBytes: mib}, 4096 * mib, mib},
	} {
		i.open(t, step.config)
		for name, want := range map[string]int64{
			"STATEMILL_LEDGER": step.ledger, "STATEMILL_EVENTS": step.queue, "STATEMILL_HISTORY": step.queue, events.RenderedStream: step.queue,
		} {
			if got := i.settings(t, name).MaxBytes; got != want {
				t.Errorf("%s: %s holds %d bytes, want %d", step.name, name, got, want)
			}
		}
	}

	// No flag sizes the registers, so an operator raises their limit in NATS.
	for _, raised := range []int64{1024 * mib, -1} {
		registers := i.settings(t, "STATEMILL_REGISTERS")
		registers.MaxBytes = raised
		_, err := i.js.UpdateStream(t.Context(), registers)
		ledgertest.Must(t, err)
		i.open(t, ledgertest.Config)
		if got := i.settings(t, registers.Name).MaxBytes; got != raised {
			t.Errorf("the registers hold %d bytes, want %d", got, raised)
		}
	}
}

// An update sends the number of copies that was read before it, and so could undo another process's change.
func TestOpeningUnchangedStreamsUpdatesNone(t *testing.T) {
	t.Parallel()
	conn := ledgertest.Connect(t)
	i := newInstallation(t, conn)
	i.open(t, streams.Config{})
	updates, err := conn.SubscribeSync("$JS.API.STREAM.UPDATE.*")
	ledgertest.Must(t, err)
	for _, step := range []struct {
		config streams.Config
		want   int
	}{{streams.Config{}, 0}, {streams.Config{LedgerBytes: 1 << 20}, 1}} {
		i.open(t, step.config)
		ledgertest.Must(t, conn.Flush())
		if got, _, _ := updates.Pending(); got != step.want {
			t.Errorf("%+v caused %d updates, want %d", step.config, got, step.want)
		}
	}
}

func TestADefaultNeverLowersReplicas(t *testing.T) {
	t.Parallel()
	i := newInstallation(t, connectToCluster(t))
	expectReplicas := func(want int) {
		t.Helper()
		for _, name := range []string{"STATEMILL_LEDGER", "STATEMILL_EVENTS", "STATEMILL_WAKE", "STATEMILL_REGISTERS"} {
			if got := i.settings(t, name).Replicas; got != want {
				t.Errorf("%s has %d copies, want %d", name, got, want)
			}
		}
	}
	i.open(t, streams.Config{Replicas: 3})
	ledgertest.Must(t, i.js.DeleteStream(t.Context(), "STATEMILL_WAKE"))
	i.open(t, streams.Config{QueueBytes: 1 << 20})
	expectReplicas(3)
	i.open(t, streams.Config{Replicas: 1})
	expectReplicas(1)
}

func TestOneCopyOnAClusterStillConfirmsReads(t *testing.T) {
	t.Parallel()
	l := newInstallation(t, connectToCluster(t)).open(t, streams.Config{Replicas: 1})
	stale, err := l.Peek(t.Context(), events.Workspace{Org: "acme", Name: "prod"})
	ledgertest.Must(t, err)
	ledgertest.Must(t, l.SetLock(t.Context(), stale, &record.Lock{ID: "held"}))
	if err := l.Confirm(t.Context(), stale); !errors.Is(err, streams.ErrConflict) {
		t.Errorf("confirming a stale head gave %v", err)
	}
}

func TestALedgerAtItsSizeLimitPassesPing(t *testing.T) {
	t.Parallel()
	i := newInstallation(t, ledgertest.Connect(t))
	l := i.open(t, streams.Config{LedgerBytes: 1 << 10})
	ledgertest.Eventually(t, "the ledger is full", func() bool {
		_, err := i.js.Publish(t.Context(), "statemill.fence.filler", nil)
		return errors.As(err, new(*jetstream.APIError))
	})
	ledgertest.Must(t, l.Streams.Ping(t.Context()))
}
