package register

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/store/streams"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/pkg/events"
)

// Stamp is a register that holds only the time of the last change to something that is kept elsewhere.
type Stamp struct{ Register[time.Time] }

// Note sets the register to the present time, whatever it held.
func (c Stamp) Note(ctx context.Context) error {
	return c.streams.PublishRecord(ctx, c.subject, time.Now().UTC())
}

// WorkspaceChanged tells every Watcher of the changes to a workspace that do not go through its head.
func (rs *Registers) WorkspaceChanged(ws events.Workspace) Stamp {
	return Stamp{New[time.Time](rs, "changed."+ws.Org+"."+ws.Name)}
}

// WebhooksChanged tells of a webhook that is made or deleted, so that replicas need not poll the blob store.
func (rs *Registers) WebhooksChanged() Stamp { return Stamp{New[time.Time](rs, "webhooks")} }

// FolderChanged makes every replica list a folder of the blob store again.
func (rs *Registers) FolderChanged(folder string) Stamp {
	name, _, _ := strings.Cut(folder, "/")
	return Stamp{New[time.Time](rs, "folder."+name)}
}

// Mark identifies one change, even if NATS has lost the register since.
type Mark struct {
	seq  uint64
	time int64
}

// Last returns the last change. It is for a caller that can do without the answer, and so does not wait for NATS.
func (c Stamp) Last(ctx context.Context) (last Mark, answered bool) {
	if !c.streams.Connected() {
		return last, false
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	msg, err := streams.Last(ctx, c.streams.Registers, c.subject)
	if msg != nil {
		last = Mark{msg.Sequence, msg.Time.UnixNano()}
	}
	return last, err == nil
}

// Change says that a workspace's versions may have changed. If the workspace is zero, any may have.
type Change struct {
	Workspace events.Workspace
	// RenderedID is set if all that is known is that this version was rendered. That finds the
	// versions whose writer stopped before it could note them.
	RenderedID string
}

// watched has the subjects that tell of a change, by stream.
var watched = map[string][]string{
	streams.LedgerStream:   {"statemill.*.*.*.version"},
	streams.RegisterStream: {registerPrefix + "changed.*.*", registerPrefix + "maintenance.*.*"},
	events.RenderedStream:  {events.RenderedSubjects},
}

// Watcher finds the workspaces that have changed. It stores nothing in NATS, and is for one goroutine.
type Watcher struct {
	streams *streams.Streams
	seen    map[string]watchedUpTo
}

type watchedUpTo struct {
	created time.Time
	seq     uint64
}

// Watch returns a watcher that has seen nothing, so that its first changes are of the zero workspace.
func (rs *Registers) Watch() *Watcher {
	return &Watcher{streams: rs.streams, seen: map[string]watchedUpTo{}}
}

// Poll passes to tell every change that was acknowledged before the call, and that an earlier call has not passed.
func (w *Watcher) Poll(ctx context.Context, tell func(Change)) error {
	for name, subjects := range watched {
		stream, err := w.streams.Fresh(ctx, name)
		if err != nil {
			return err
		}
		from, now := w.seen[name], watchedUpTo{stream.CachedInfo().Created, stream.CachedInfo().State.LastSeq}
		if !from.created.Equal(now.created) || from.seq > now.seq {
			from = now
			tell(Change{})
		}
		for _, subject := range subjects {
			if err := pollSubject(ctx, stream, subject, from.seq, now.seq, tell); err != nil {
				return err
			}
		}
		w.seen[name] = now
	}
	return nil
}

func pollSubject(ctx context.Context, stream jetstream.Stream, subject string, after, last uint64, tell func(Change)) error {
	if after == last {
		return nil
	}
	for msg, err := range streams.Messages(ctx, stream, subject, after) {
		if err != nil {
			return err
		}
		if change := changeIn(msg); change.Workspace != (events.Workspace{}) {
			tell(change)
		}
		if msg.Sequence >= last {
			break
		}
	}
	return nil
}

func changeIn(msg *jetstream.RawStreamMsg) (change Change) {
	parts := strings.Split(msg.Subject, ".")
	var rendered events.Rendered
	switch parts[1] {
	case "register":
		parts = parts[1:]
	case "rendered":
		_ = json.Unmarshal(msg.Data, &rendered) // Without its ID, it counts as any other change.
	}
	if len(parts) >= 4 {
		change.Workspace, _ = events.ParseWorkspace(parts[2] + "/" + parts[3])
	}
	change.RenderedID = rendered.VersionID
	return change
}
