package register

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/streams"
	"github.com/statemill/statemill/pkg/events"
)

// Cursor returns the register of how far a workspace has been published.
func (rs *Registers) Cursor(ws events.Workspace) Register[record.Cursor] {
	return New[record.Cursor](rs, "cursor."+ws.Org+"."+ws.Name)
}

// PublishPatterns returns the register of the publishers' patterns, from which the other stages can
// tell whether a version is waiting to be published.
func (rs *Registers) PublishPatterns() Register[pattern.Set] {
	return New[pattern.Set](rs, "published")
}

// Holds tracks which workspaces are not being published. It is for one goroutine at a time.
type Holds struct {
	streams *streams.Streams
	// seen is the sequence of the last cursor write that has been read.
	seen uint64
	held map[events.Workspace]record.Hold
}

// Holds returns a tracker that has read nothing yet.
func (rs *Registers) Holds() *Holds {
	return &Holds{streams: rs.streams, held: map[events.Workspace]record.Hold{}}
}

// Read returns the holds, in a map that the next call reuses. It reads only the cursors that have
// changed since the last call, so idle workspaces cost nothing.
func (h *Holds) Read(ctx context.Context) (map[events.Workspace]record.Hold, error) {
	for {
		msg, err := streams.First(ctx, h.streams.Registers, registerPrefix+"cursor.>", h.seen+1)
		if err != nil {
			return nil, fmt.Errorf("reading the cursors: %w", err)
		}
		if msg == nil {
			return h.held, nil
		}
		ws, badName := streams.WorkspaceOf(strings.TrimPrefix(msg.Subject, "statemill."))
		cursor, badValue := record.Decode[record.Cursor](msg.Data)
		if err := errors.Join(badName, badValue); err != nil {
			return nil, fmt.Errorf("reading %s: %w", msg.Subject, err)
		}
		h.seen = msg.Sequence
		if cursor.Hold == nil {
			delete(h.held, ws)
		} else {
			h.held[ws] = *cursor.Hold
		}
	}
}
