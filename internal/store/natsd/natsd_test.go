package natsd_test

import (
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/ledger"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/natsd"
	"github.com/statemill/statemill/pkg/events"
)

const password = "client-password"

var must = ledgertest.Must

// start returns a server that listens on loopback, and statemill's own connection to it.
func start(t *testing.T) (*natsd.Server, *nats.Conn) {
	t.Helper()
	server, err := natsd.Start(natsd.Config{Dir: t.TempDir(), Listen: "127.0.0.1:0", ClientPassword: password}, zap.NewNop())
	must(t, err)
	t.Cleanup(server.Close)
	own, err := server.Connect()
	must(t, err)
	t.Cleanup(own.Close)
	return server, own
}

func connect(t *testing.T, server *natsd.Server, user, password string) (*nats.Conn, error) {
	conn, err := nats.Connect(server.URL(), nats.UserInfo(user, password), nats.Timeout(time.Minute),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	if err == nil {
		t.Cleanup(conn.Close)
	}
	return conn, err
}

func TestAClientCanSendStateAndConsumeRenderedEvents(t *testing.T) {
	t.Parallel()
	server, own := start(t)
	ctx, ws := t.Context(), events.Workspace{Org: "acme", Name: "prod"}
	l, err := ledger.Open(ctx, own, catalog.New(blobstore.New(blobstore.NewFolder(t.TempDir()))), ledgertest.Config)
	must(t, err)
	conn, err := connect(t, server, natsd.ClientUser, password)
	must(t, err)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute))
	must(t, err)

	// This is more than NATS accepts by default.
	_, err = js.Publish(ctx, events.Persist{Workspace: ws}.Subject(), make([]byte, 2<<20))
	must(t, err)

	live, err := conn.SubscribeSync(events.RenderedSubjects)
	must(t, err)
	stream, err := js.Stream(ctx, events.RenderedStream)
	must(t, err)
	consumer, err := stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{Durable: "mine", FilterSubject: "statemill.rendered.acme.*"})
	must(t, err)
	must(t, l.Queues.Announce(ctx, events.Rendered{Workspace: ws}))
	_, err = live.NextMsg(time.Minute)
	must(t, err)
	msg, err := consumer.Next()
	must(t, err)
	must(t, msg.DoubleAck(ctx))
	must(t, stream.DeleteConsumer(ctx, "mine"))
}

func TestAClientIsDeniedStatemillsOwnSubjects(t *testing.T) {
	t.Parallel()
	server, own := start(t)
	wantDenied := func(what string, try func(*nats.Conn) error) {
		conn, err := connect(t, server, natsd.ClientUser, password)
		must(t, err)
		must(t, try(conn))
		// The server reports a violation before it answers the flush.
		must(t, conn.FlushTimeout(time.Minute))
		if err := conn.LastError(); !errors.Is(err, nats.ErrPermissionViolation) {
			t.Errorf("%s: got %v, want a permission violation", what, err)
		}
	}
	for _, subject := range []string{
		"statemill.ledger.acme.prod.version", "statemill.register.cursor.acme.prod", "statemill.history.bulk.acme.prod",
		"statemill.wake.acme.prod", "statemill.rendered.acme.prod", "statemill.persist.acme.prod.extra",
		"$JS.API.STREAM.MSG.GET.STATEMILL_EVENTS", "$JS.API.CONSUMER.CREATE.STATEMILL_EVENTS.mine",
		"$JS.API.CONSUMER.MSG.NEXT.STATEMILL_EVENTS.events", "$JS.ACK.STATEMILL_EVENTS.events.1.1.1.1.0",
		"$JS.API.STREAM.CREATE.MINE", "$JS.API.STREAM.DELETE.STATEMILL_LEDGER",
		"$JS.API.STREAM.PURGE." + events.RenderedStream, "$JS.API.STREAM.UPDATE." + events.RenderedStream,
	} {
		wantDenied("publishing to "+subject, func(conn *nats.Conn) error { return conn.Publish(subject, nil) })
	}
	for _, subject := range []string{"statemill.persist.acme.prod", "statemill.ledger.>", "$JS.API.>", own.NewInbox()} {
		wantDenied("subscribing to "+subject, func(conn *nats.Conn) error {
			_, err := conn.SubscribeSync(subject)
			return err
		})
	}
}

func TestOnlyTheClientUserWithItsPasswordConnects(t *testing.T) {
	t.Parallel()
	server, _ := start(t)
	for _, login := range [][2]string{{"", ""}, {natsd.ClientUser, ""}, {natsd.ClientUser, "wrong"}, {"statemill", ""}, {"statemill", password}} {
		if _, err := connect(t, server, login[0], login[1]); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("%q: got %v, want an authorization error", login, err)
		}
	}
}

func TestStartReportsAnAddressThatItCannotUse(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	for address, want := range map[string]string{"4222": "not host:port", "127.0.0.1:nats": "not host:port", taken.Addr().String(): taken.Addr().String()} {
		_, err := natsd.Start(natsd.Config{Dir: t.TempDir(), Listen: address, ClientPassword: password}, zap.NewNop())
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", address, err, want)
		}
	}
}
