package server

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ingest"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/internal/worker"
	"github.com/statemill/statemill/pkg/events"
)

const (
	eventWorkers = 4
	lockPoll     = time.Second
)

// Run takes persist events from NATS until ctx ends.
func (s *Server) Run(ctx context.Context) error {
	return s.Workers.Run(ctx, worker.Queue{Name: ledger.Events, Concurrency: eventWorkers, Handle: s.handleEvent})
}

// handleEvent first deals with the workspace's earlier events, which may be waiting for a lock or
// be in another worker's hands. Out of order, they would find the head ahead of them and become
// history. Doing one twice is harmless, because its version's ID comes from the message.
func (s *Server) handleEvent(ctx context.Context, job worker.Job) error {
	ws, _ := ledger.WorkspaceOf(job.Subject)
	for {
		msg, err := s.Ledger.OldestEvent(ctx, job.Subject)
		if err != nil {
			return err
		}
		if msg == nil || msg.Sequence > job.Seq {
			// Another worker has dropped this event, and then it will not come back. Or a deposed
			// leader answered that lacks it, and then an acknowledgement would lose it.
			return worker.Wait(lockPoll)
		}
		id := fmt.Sprintf("e-%.10x", sha256.Sum256(fmt.Appendf(nil, "%d %d", msg.Sequence, msg.Time.UnixNano())))
		err = s.takeEvent(ctx, id, ws, msg.Data)
		if refusal, ok := errors.AsType[*ingest.Refusal](err); ok {
			if refusal.Reason == ingest.Locked {
				return worker.Wait(lockPoll)
			}
			err = s.keepRefused(ctx, id, ws, msg.Data, refusal)
		}
		if err != nil || msg.Sequence == job.Seq {
			return err
		}
		if err := s.Ledger.DropEvent(ctx, msg.Sequence); err != nil {
			return err
		}
	}
}

// takeEvent applies an event that came on the subject of ws, which is zero if that named no workspace.
func (s *Server) takeEvent(ctx context.Context, id string, ws events.Workspace, event []byte) error {
	w, body, err := readEvent(bytes.NewReader(event))
	if err != nil {
		return err
	}
	// NATS grants permissions by subject, so the header may not name another workspace.
	if ws != w.Workspace {
		return &ingest.Refusal{Reason: ingest.BadRequest, Message: fmt.Sprintf("the event is for %s, and did not come on that workspace's subject", w.Workspace)}
	}
	state, err := s.Intake.Read(body)
	if err != nil {
		return err
	}
	defer state.Close()
	w.ID = id
	_, err = s.write(ctx, w, state)
	return err
}

func (s *Server) keepRefused(ctx context.Context, id string, ws events.Workspace, event []byte, refusal *ingest.Refusal) error {
	s.Log.Error("refused an event", zap.String("failure", id), zap.Error(refusal))
	return s.Catalog.PutFailure(ctx, catalog.Failure{
		ID: id, Stage: catalog.StageIngest, Workspace: ws, Reason: string(refusal.Reason), Message: refusal.Message, Time: time.Now().UTC(),
	}, event)
}
