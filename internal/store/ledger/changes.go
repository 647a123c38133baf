package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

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
func (l *Ledger) Maintenance(ws events.Workspace) Register[Turn] {
	if ws == (events.Workspace{}) {
		return NewRegister[Turn](l, "maintenance")
	}
	return NewRegister[Turn](l, "maintenance."+ws.Org+"."+ws.Name)
}

// NoteChange tells every Watcher of a change to a workspace that did not go through its head.
func (l *Ledger) NoteChange(ctx context.Context, ws events.Workspace) error {
	return l.publishTime(ctx, subject("register.changed", ws))
}

// publishTime sets a register to the present time, whatever it held.
func (l *Ledger) publishTime(ctx context.Context, subject string) error {
	data, err := record.Encode(time.Now().UTC())
	if err != nil {
		return err
	}
	return l.publish(ctx, subject, data)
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
	ledgerStream:          {"statemill.*.*.*.version"},
	registerStream:        {registerPrefix + "changed.*.*", registerPrefix + "maintenance.*.*"},
	events.RenderedStream: {events.RenderedSubjects},
}

// Watcher finds the workspaces that have changed. It stores nothing in NATS, and is for one goroutine.
type Watcher struct {
	ledger *Ledger
	seen   map[string]watchedUpTo
}

type watchedUpTo struct {
	created time.Time
	seq     uint64
}

// Watch returns a watcher that has seen nothing, so that its first changes are of the zero workspace.
func (l *Ledger) Watch() *Watcher { return &Watcher{ledger: l, seen: map[string]watchedUpTo{}} }

// Poll passes to tell every change that was acknowledged before the call, and that an earlier call has not passed.
func (w *Watcher) Poll(ctx context.Context, tell func(Change)) error {
	for name, subjects := range watched {
		stream, _, err := retryUntilAnswered(ctx, func(ctx context.Context) (jetstream.Stream, error) { return w.ledger.js.Stream(ctx, name) })
		if err != nil {
			return fmt.Errorf("reading stream %s: %w", name, err)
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
	for msg, err := range messages(ctx, stream, subject, after) {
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
