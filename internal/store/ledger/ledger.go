// Package ledger is statemill's use of JetStream: the ordered record of each workspace's locks and
// live versions, the queues of work, and small registers such as publish cursors.
package ledger

import (
	"cmp"
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

const (
	ledgerStream    = "STATEMILL_LEDGER"
	eventStream     = "STATEMILL_EVENTS"
	historyStream   = "STATEMILL_HISTORY"
	wakeStream      = "STATEMILL_WAKE"
	registerStream  = "STATEMILL_REGISTERS"
	activityStream  = "STATEMILL_ACTIVITY"
	metaFormat      = "statemill.format"
	metaIdentity    = "statemill.id"
	renderedMaxAge  = 7 * 24 * time.Hour
	smallStreamSize = 256 << 20

	defaultLedgerSize = 4 << 30
	defaultQueueSize  = 512 << 20
)

// Config sizes the streams. A field that is 0 takes its default, or what a stream already has if that is more.
type Config struct {
	Replicas int
	// LedgerBytes bounds the ledger, and QueueBytes each of the queues.
	LedgerBytes, QueueBytes int64
}

// Ledger is safe for many goroutines and many processes.
type Ledger struct {
	js        jetstream.JetStream
	catalog   *catalog.Catalog
	ledger    jetstream.Stream
	events    jetstream.Stream
	registers jetstream.Stream
	activity  jetstream.Stream
	lastProbe atomic.Pointer[writeProbe]
	// historyOnly has a value of that type for each workspace with a long history and no live version.
	historyOnly sync.Map
}

// Open creates or updates the streams, after checking that they belong with the catalog.
func Open(ctx context.Context, conn *nats.Conn, cat *catalog.Catalog, config Config) (*Ledger, error) {
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	identity, err := sharedIdentity(ctx, js, cat, config)
	if err != nil {
		return nil, err
	}
	return openStreams(ctx, js, cat, config, identity)
}

func openStreams(ctx context.Context, js jetstream.JetStream, cat *catalog.Catalog, config Config, identity string) (*Ledger, error) {
	if err := CheckServer(js.Conn()); err != nil {
		return nil, err
	}
	streams, err := config.apply(ctx, js, identity)
	if err != nil {
		return nil, err
	}
	return &Ledger{js: js, catalog: cat, ledger: streams[ledgerStream], events: streams[eventStream], registers: streams[registerStream], activity: streams[activityStream]}, nil
}

// streams lists every stream, the ledger first. None allows direct reads, which any replica
// answers however far behind it is. Those that hold work refuse new messages when full, where the
// default drops old ones.
func (c Config) streams(identity string) []jetstream.StreamConfig {
	ledgerBytes, queueBytes := cmp.Or(c.LedgerBytes, defaultLedgerSize), cmp.Or(c.QueueBytes, defaultQueueSize)
	all := []jetstream.StreamConfig{
		{
			Name: ledgerStream, Subjects: []string{"statemill.ledger.>", "statemill.fence.>", "statemill.restored.>"},
			MaxBytes: ledgerBytes, Discard: jetstream.DiscardNew, AllowRollup: true, AllowMsgTTL: true,
		},
		{
			Name: eventStream, Subjects: []string{"statemill.persist.>"},
			MaxBytes: queueBytes, Discard: jetstream.DiscardNew, Retention: jetstream.WorkQueuePolicy,
		},
		{
			Name: historyStream, Subjects: []string{"statemill.history.>"},
			MaxBytes: queueBytes, Discard: jetstream.DiscardNew, Retention: jetstream.WorkQueuePolicy,
		},
		// A new wake-up replaces the workspace's old one. The work itself is in the ledger.
		{
			Name: wakeStream, Subjects: []string{"statemill.wake.>"},
			MaxBytes: smallStreamSize, MaxMsgsPerSubject: 1, Discard: jetstream.DiscardOld, Retention: jetstream.WorkQueuePolicy,
		},
		{
			Name: registerStream, Subjects: []string{"statemill.register.>"},
			MaxBytes: smallStreamSize, MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew,
		},
		// Announcements expire, so that a consumer that someone abandoned cannot stop rendering.
		{
			Name: events.RenderedStream, Subjects: []string{events.RenderedSubjects},
			MaxBytes: queueBytes, MaxAge: renderedMaxAge, Discard: jetstream.DiscardOld,
		},
		// These expire too, so that no webhook can stop rendering. Delivery is given up long before.
		{
			Name: activityStream, Subjects: []string{activitySubjects},
			MaxBytes: smallStreamSize, MaxAge: renderedMaxAge, Discard: jetstream.DiscardOld,
		},
	}
	for i := range all {
		all[i].Storage, all[i].Replicas = jetstream.FileStorage, cmp.Or(c.Replicas, 1)
		all[i].Metadata = map[string]string{metaFormat: strconv.Itoa(record.Format), metaIdentity: identity}
	}
	return all
}

// IsUnavailable reports whether an error is likely to be transient, as while a cluster forms or elects a leader.
func IsUnavailable(err error) bool {
	const codeNoPeers, codeNotLeader, codeStreamOffline = 10005, 10009, 10118
	return isUnanswered(err) || hasCode(err, codeNoPeers) || hasCode(err, codeNotLeader) || hasCode(err, codeStreamOffline)
}

// clustered reports whether a read may be answered by a server that is behind another. One copy on
// a cluster counts, because another process can add copies at any time.
func (l *Ledger) clustered() bool {
	info := l.ledger.CachedInfo()
	return info.Config.Replicas > 1 || info.Cluster != nil && info.Cluster.Name != ""
}

// subject needs no escaping, because a workspace's name holds nothing that NATS treats specially.
func subject(kind string, ws events.Workspace) string {
	return "statemill." + kind + "." + ws.Org + "." + ws.Name
}
