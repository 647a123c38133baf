package server

import (
	"crypto/md5"
	"encoding/hex"
	"errors"
	"io"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ingest"
	"github.com/statemill/statemill/pkg/events"
)

func (s *Server) eventRoutes() []route {
	return []route{
		{"POST /v1/events", auth.Write, s.postEvent},
		{"POST " + workspacePath + "/adopt", auth.Write, s.adopt},
	}
}

// readEvent reads a persist event's header, and returns the write that it asks for and a reader of its state.
func readEvent(r io.Reader) (ingest.Write, io.Reader, error) {
	event, state, err := events.ReadPersist(r)
	if _, unread := errors.AsType[*api.Error](err); unread {
		return ingest.Write{}, nil, err
	}
	if err != nil {
		return ingest.Write{}, nil, &ingest.Refusal{Reason: ingest.BadRequest, Message: err.Error()}
	}
	w, err := ingest.FromEvent(event)
	return w, state, err
}

func (s *Server) postEvent(x *exchange) error {
	digest := md5.New()
	w, body, err := readEvent(io.TeeReader(x, digest))
	if err != nil {
		return err
	}
	x.ws = w.Workspace
	if err := x.cover(x.ws); err != nil {
		return err
	}
	state, err := s.Intake.Read(body)
	if err != nil {
		return err
	}
	defer state.Close()
	if err := x.checkMD5(hex.EncodeToString(digest.Sum(nil))); err != nil {
		return err
	}
	result, err := s.write(x.ctx, w, state)
	if err != nil {
		return err
	}
	return x.replyWritten(result)
}

func (s *Server) adopt(x *exchange) error {
	platformID := x.query("platform_id")
	if !catalog.ValidID(platformID) {
		return badRequest("platform_id must be the ID of the platform's current state version")
	}
	state, err := s.readState(x)
	if err != nil {
		return err
	}
	defer state.Close()
	result, err := s.write(x.ctx, ingest.Write{
		Origin: ingest.Origin{Workspace: x.ws, Source: catalog.Source{Kind: catalog.FromAdopt, ID: platformID}, RunID: x.query("run_id")},
		Force:  true,
	}, state)
	if err == nil {
		err = s.Ledger.Adopt(x.ctx, result.Version, platformID)
	}
	if err != nil {
		return err
	}
	return x.replyWritten(result)
}
