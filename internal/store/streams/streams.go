// Package streams sets up statemill's JetStream streams, and has the reads and conditional writes that the ledger,
// the queues and the registers are made of.
package streams

import (
	"cmp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

// The streams' names.
const (
	LedgerStream   = "STATEMILL_LEDGER"
	EventStream    = "STATEMILL_EVENTS"
	HistoryStream  = "STATEMILL_HISTORY"
	WakeStream     = "STATEMILL_WAKE"
	RegisterStream = "STATEMILL_REGISTERS"
	ActivityStream = "STATEMILL_ACTIVITY"
)

const (
	// ActivitySubjects matches the events that webhooks get, and EventMaxAge is how long those are kept.
	ActivitySubjects = "statemill.activity.>"
	EventMaxAge      = 7 * 24 * time.Hour
	// Every stream's metadata has the storage format, and the ID that ties it to a blob store.
	MetaFormat, MetaIdentity = "statemill.format", "statemill.id"

	smallStreamSize   = 256 << 20
	defaultLedgerSize = 4 << 30
	defaultQueueSize  = 512 << 20
)

// Config sizes the streams. A field that is 0 takes its default, or what a stream already has if that is more.
type Config struct {
	Replicas int
	// LedgerBytes bounds the ledger, and QueueBytes each of the queues.
	LedgerBytes, QueueBytes int64
}

// Streams is safe for many goroutines and many processes.
type Streams struct {
	JS jetstream.JetStream
	// These handles are shared, so their Info, which writes to a cache, must not be called.
	Ledger, Events, Registers, Activity jetstream.Stream

	lastProbe atomic.Pointer[writeProbe]
}

// Definitions lists every stream, the ledger first. None allows direct reads, which any replica
// answers however far behind it is. Those that hold work refuse new messages when full, where the
// default drops old ones.
func (c Config) Definitions(identity string) []jetstream.StreamConfig {
	ledgerBytes, queueBytes := cmp.Or(c.LedgerBytes, defaultLedgerSize), cmp.Or(c.QueueBytes, defaultQueueSize)
	all := []jetstream.StreamConfig{
		{
			Name: LedgerStream, Subjects: []string{"statemill.ledger.>", "statemill.fence.>", "statemill.restored.>"},
			MaxBytes: ledgerBytes, Discard: jetstream.DiscardNew, AllowRollup: true, AllowMsgTTL: true,
		},
		{
			Name: EventStream, Subjects: []string{"statemill.persist.>"},
			MaxBytes: queueBytes, Discard: jetstream.DiscardNew, Retention: jetstream.WorkQueuePolicy,
		},
		{
			Name: HistoryStream, Subjects: []string{"statemill.history.>"},
			MaxBytes: queueBytes, Discard: jetstream.DiscardNew, Retention: jetstream.WorkQueuePolicy,
		},
		// A new wake-up replaces the workspace's old one. The work itself is in the ledger.
		{
			Name: WakeStream, Subjects: []string{"statemill.wake.>"},
			MaxBytes: smallStreamSize, MaxMsgsPerSubject: 1, Discard: jetstream.DiscardOld, Retention: jetstream.WorkQueuePolicy,
		},
		{
			Name: RegisterStream, Subjects: []string{"statemill.register.>"},
			MaxBytes: smallStreamSize, MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew,
		},
		// Announcements expire, so that a consumer that someone abandoned cannot stop rendering.
		{
			Name: events.RenderedStream, Subjects: []string{events.RenderedSubjects},
			MaxBytes: queueBytes, MaxAge: EventMaxAge, Discard: jetstream.DiscardOld,
		},
		// These expire too, so that no webhook can stop rendering. Delivery is given up long before.
		{
			Name: ActivityStream, Subjects: []string{ActivitySubjects},
			MaxBytes: smallStreamSize, MaxAge: EventMaxAge, Discard: jetstream.DiscardOld,
		},
	}
	for i := range all {
		all[i].Storage, all[i].Replicas = jetstream.FileStorage, cmp.Or(c.Replicas, 1)
		all[i].Metadata = map[string]string{MetaFormat: strconv.Itoa(record.Format), MetaIdentity: identity}
	}
	return all
}

// Clustered reports whether a read may be answered by a server that is behind another. One copy on
// a cluster counts, because another process can add copies at any time.
func (s *Streams) Clustered() bool {
	info := s.Ledger.CachedInfo()
	return info.Config.Replicas > 1 || info.Cluster != nil && info.Cluster.Name != ""
}

// Subject names a workspace's messages of one kind. It needs no escaping, because a workspace's name holds nothing that NATS treats specially.
func Subject(kind string, ws events.Workspace) string {
	return "statemill." + kind + "." + ws.Org + "." + ws.Name
}

// WorkspaceOf returns the workspace in a subject that Subject made from a kind with no dot.
func WorkspaceOf(subject string) (events.Workspace, error) {
	parts := strings.SplitN(subject, ".", 4)
	return events.ParseWorkspace(strings.Join(parts[min(2, len(parts)):], "/"))
}
