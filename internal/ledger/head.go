package ledger

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/pkg/events"
)

// Head is a workspace's head as it was read. A write that is given one fails if the workspace has changed since.
type Head struct {
	record.Head
	workspace events.Workspace
	seq       uint64
}

func headSubjects(ws events.Workspace) string   { return subject("ledger", ws) + ".*" }
func versionSubject(ws events.Workspace) string { return subject("ledger", ws) + ".version" }

// versionSubjects also matches the records that recovery has restored.
func versionSubjects(ws events.Workspace) string { return subject("*", ws) + ".version" }

// Peek reads a head that, on a cluster, may be out of date. That is enough for a display, and for
// a write, which fails if the head was stale.
func (l *Ledger) Peek(ctx context.Context, ws events.Workspace) (Head, error) {
	var head Head
	msg, err := lastMessage(ctx, l.ledger, headSubjects(ws))
	if msg != nil {
		head.Head, err = record.Decode[record.Head](msg.Data)
		head.seq = msg.Sequence
	}
	if err != nil {
		return Head{}, fmt.Errorf("reading the head of %s: %w", ws, err)
	}
	head.workspace = ws
	return head, nil
}

// Confirm returns nil if the head was still the latest at some moment after it was read, and
// ErrConflict if not.
func (l *Ledger) Confirm(ctx context.Context, head Head) error {
	if !l.clustered() {
		return nil
	}
	// A leader that is cut off goes on answering reads, but cannot commit a write, so an empty message
	// is written on condition that the head is unchanged. It expires, and is on a subject of its own,
	// so that it does not make other reads and writes fail.
	fence := &nats.Msg{Subject: subject("fence", head.workspace)}
	_, _, err := retryUntilAnswered(ctx, func(ctx context.Context) (*jetstream.PubAck, error) {
		return l.send(ctx, fence, jetstream.WithMsgTTL(time.Second),
			jetstream.WithExpectLastSequenceForSubject(head.seq, headSubjects(head.workspace)))
	})
	if hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence) {
		return ErrConflict
	}
	if err != nil {
		return fmt.Errorf("confirming the head of %s: %w", head.workspace, err)
	}
	return nil
}

// Change calls step with the workspace's head, and again with a fresh one for as long as step
// returns ErrConflict. Before it returns, step must call one of Append, SetLock and Confirm, each of
// which fails if the head was stale.
func (l *Ledger) Change(ctx context.Context, ws events.Workspace, step func(Head) error) error {
	for {
		head, err := l.Peek(ctx, ws)
		if err == nil && head.Version == nil {
			err = l.requireNoLiveVersion(ctx, head)
		}
		if err == nil {
			err = step(head)
		}
		if !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

// requireNoLiveVersion keeps a workspace whose ledger entries were lost from looking empty, in
// which case Terraform would create everything again.
func (l *Ledger) requireNoLiveVersion(ctx context.Context, head Head) error {
	for entry, err := range l.catalog.Index(ctx, head.workspace, "") {
		if err != nil {
			return err
		}
		if !entry.Live {
			continue
		}
		// The first version may have arrived since the head was read.
		now, err := l.Peek(ctx, head.workspace)
		if err == nil && now.seq != head.seq {
			err = ErrConflict
		}
		if err == nil {
			err = l.Confirm(ctx, now)
		}
		if err == nil {
			err = fmt.Errorf("%s: %w", head.workspace, ErrLost)
		}
		return err
	}
	return nil
}

// Head returns a head that is not stale.
func (l *Ledger) Head(ctx context.Context, ws events.Workspace) (head Head, err error) {
	err = l.Change(ctx, ws, func(h Head) error {
		head = h
		return l.Confirm(ctx, h)
	})
	return head, err
}

// Append makes v the head, unless the workspace has changed since head was read. This one write
// is the commit and the render job. After an error other than ErrConflict, v may or may not be in the ledger.
func (l *Ledger) Append(ctx context.Context, head Head, v record.Version) error {
	head.Version = &v
	return l.write(ctx, head, nats.NewMsg(versionSubject(head.workspace)))
}

// SetLock takes the lock, or releases it if lock is nil, unless the workspace has changed since head was read.
func (l *Ledger) SetLock(ctx context.Context, head Head, lock *record.Lock) error {
	head.Lock = lock
	msg := nats.NewMsg(subject("ledger", head.workspace) + ".lock")
	// Every plan locks and unlocks. Only the last such record matters.
	msg.Header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
	return l.write(ctx, head, msg)
}

func (l *Ledger) write(ctx context.Context, head Head, msg *nats.Msg) (err error) {
	if msg.Data, err = record.Encode(head.Head); err == nil {
		_, err = l.publishIf(ctx, l.ledger, msg, headSubjects(head.workspace), head.seq)
	}
	if err != nil {
		return fmt.Errorf("writing to the ledger of %s: %w", head.workspace, err)
	}
	return nil
}

// Entry is a live version and its place in the ledger's stream.
type Entry struct {
	record.Version
	Seq uint64
}

// Next returns the workspace's first live version whose Number is above number, or nil. The search
// starts after seq, which is the Seq of any earlier entry, or 0.
func (l *Ledger) Next(ctx context.Context, ws events.Workspace, number, seq uint64) (*Entry, error) {
	for {
		msg, err := firstMessage(ctx, l.ledger, versionSubjects(ws), seq+1)
		if err != nil {
			return nil, fmt.Errorf("reading the ledger of %s: %w", ws, err)
		}
		if msg == nil {
			return nil, nil
		}
		v, err := DecodeJob(msg.Data)
		if err != nil {
			return nil, fmt.Errorf("reading ledger record %d: %w", msg.Sequence, err)
		}
		seq = msg.Sequence
		if v.Number > number {
			return &Entry{v, seq}, nil
		}
	}
}

// Workspaces lists those that have a live version, in no order.
func (l *Ledger) Workspaces(ctx context.Context) (all []events.Workspace, err error) {
	// Info would change the shared handle's cached copy.
	stream, err := l.js.Stream(ctx, ledgerStream)
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(versionSubjects(events.Workspace{Org: "*", Name: "*"})))
	if err != nil {
		return nil, fmt.Errorf("listing the ledger's workspaces: %w", err)
	}
	for subject := range info.State.Subjects {
		if ws, err := WorkspaceOf(strings.TrimSuffix(subject, ".version")); err == nil {
			all = append(all, ws)
		}
	}
	return all, nil
}
