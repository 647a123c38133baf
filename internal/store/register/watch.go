package register

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/store/streams"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

// Turn says which process is deleting from a workspace, repairing it or encrypting it.
type Turn struct {
	Owner string    `json:"owner,omitempty"`
	End   time.Time `json:"end,omitzero"`
}

// Lease implements Leased.
func (t *Turn) Lease() (owner *string, end *time.Time) { return &t.Owner, &t.End }

// Maintenance returns the register of a workspace's turn or, for the zero workspace, that of what they all share.
func (rs *Registers) Maintenance(ws events.Workspace) Register[Turn] {
	if ws == (events.Workspace{}) {
		return New[Turn](rs, "maintenance")
	}
	return New[Turn](rs, "maintenance."+ws.Org+"."+ws.Name)
}

// NoteChange tells every Watcher of a change to a workspace that did not go through its head.
func (rs *Registers) NoteChange(ctx context.Context, ws events.Workspace) error {
	return rs.publishTime(ctx, streams.Subject("register.changed", ws))
}

// publishTime sets a register to the present time, whatever it held.
func (rs *Registers) publishTime(ctx context.Context, subject string) error {
	data, err := record.Encode(time.Now().UTC())
	if err != nil {
		return err
	}
	return rs.streams.Publish(ctx, subject, data)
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

// WebhookChanges returns the register that is written whenever a webhook is made or deleted, so that
// replicas need not poll the blob store.
func (rs *Registers) WebhookChanges() Register[time.Time] { return New[time.Time](rs, "webhooks") }

// FolderChange identifies the last change to a folder, even if NATS has lost the register since.
type FolderChange struct {
	seq  uint64
	time int64
}

func folderSubject(folder string) string {
	name, _, _ := strings.Cut(folder, "/")
	return registerPrefix + "folder." + name
}

// NoteFolderChange makes every replica list a folder again.
func (rs *Registers) NoteFolderChange(ctx context.Context, folder string) error {
	return rs.publishTime(ctx, folderSubject(folder))
}

// LastFolderChange reports whether NATS answered. Listing a folder does not have to wait for that.
func (rs *Registers) LastFolderChange(ctx context.Context, folder string, change *FolderChange) bool {
	if !rs.streams.Connected() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	msg, err := streams.Last(ctx, rs.streams.Registers, folderSubject(folder))
	if msg != nil {
		*change = FolderChange{msg.Sequence, msg.Time.UnixNano()}
	}
	return err == nil
}
