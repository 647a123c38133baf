package ledger

import (
	"context"
	"errors"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/natsd"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/streams"
	"github.com/statemill/statemill/pkg/events"
)

// lossyJetStream stands between the ledger and a real server, and loses the answer to one publish.
type lossyJetStream struct {
	jetstream.JetStream
	// arrives says whether the server gets that publish. meanwhile runs before the next attempt.
	arrives   bool
	meanwhile func()
}

func (l *lossyJetStream) PublishMsg(ctx context.Context, msg *nats.Msg, opts ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	meanwhile := l.meanwhile
	l.meanwhile = nil
	if meanwhile == nil {
		return l.JetStream.PublishMsg(ctx, msg, opts...)
	}
	if l.arrives {
		if _, err := l.JetStream.PublishMsg(ctx, msg, opts...); err != nil {
			return nil, err
		}
	}
	meanwhile()
	return nil, nats.ErrTimeout
}

// staleStream answers its first reads like a former leader that has missed the latest writes.
type staleStream struct {
	jetstream.Stream
	staleReads int
}

func (s *staleStream) GetMsg(ctx context.Context, seq uint64, opts ...jetstream.GetMsgOpt) (*jetstream.RawStreamMsg, error) {
	if s.staleReads > 0 {
		s.staleReads--
		return nil, jetstream.ErrMsgNotFound
	}
	return s.Stream.GetMsg(ctx, seq, opts...)
}

// A wrong "conflict" would make ingest delete the raw state of a version that is in the ledger.
func TestAWriteWhoseAnswerIsLostLearnsItsOutcome(t *testing.T) {
	t.Parallel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server, err := natsd.Start(natsd.Config{Dir: t.TempDir()}, zap.NewNop())
	must(err)
	defer server.Close()
	conn, err := server.Connect()
	must(err)
	defer conn.Close()
	ctx := t.Context()
	healthy, err := Open(ctx, conn, catalog.New(blobstore.New(blobstore.NewFolder(t.TempDir()))), streams.Config{Replicas: 1, LedgerBytes: 1 << 20, QueueBytes: 1 << 20})
	must(err)

	for name, c := range map[string]struct {
		arrives, rival bool
		staleReads     int
		want           error
	}{
		"lost":                    {},
		"lost-and-beaten":         {rival: true, want: streams.ErrConflict},
		"landed":                  {arrives: true},
		"landed-and-followed":     {arrives: true, rival: true},
		"landed-with-stale-reads": {arrives: true, rival: true, staleReads: 2},
	} {
		ws := events.Workspace{Org: "acme", Name: name}
		peek := func() Head {
			head, err := healthy.Peek(ctx, ws)
			must(err)
			return head
		}
		faulty := Ledger{Streams: &streams.Streams{}, catalog: healthy.catalog}
		faulty.Streams.Ledger = &staleStream{healthy.Streams.Ledger, c.staleReads}
		faulty.Streams.JS = &lossyJetStream{healthy.Streams.JS, c.arrives, func() {
			if c.rival {
				must(healthy.Append(ctx, peek(), record.Version{Workspace: ws, ID: "theirs", Number: 2}))
			}
		}}
		if err := faulty.Append(ctx, peek(), record.Version{Workspace: ws, ID: "ours", Number: 1}); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
		entry, err := healthy.Next(ctx, ws, 0, 0)
		must(err)
		again, err := healthy.Next(ctx, ws, 0, entry.Seq)
		must(err)
		if (entry.ID == "ours") != (c.want == nil) || again != nil && again.ID == "ours" {
			t.Errorf("%s: the ledger has %+v, then %+v", name, entry, again)
		}
	}
}
