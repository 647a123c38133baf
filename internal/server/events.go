package server

import (
	"crypto/md5"
	"encoding/hex"
	"io"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/ingest"
	"github.com/statemill/statemill/internal/record"
)

func (s *Server) eventRoutes() []route {
	return []route{
		{"POST /v1/events", auth.Write, s.postEvent},
		{"POST " + workspacePath + "/adopt", auth.Write, s.adopt},
	}
}

func (s *Server) postEvent(x *exchange) error {
	digest := md5.New()
	w, body, err := ingest.ReadEvent(io.TeeReader(x, digest))
	if err != nil {
		return err
	}
	x.ws = w.Workspace
	if err := x.cover(x.ws); err != nil {
		return err
	}
	state, err := s.Ingester.Read(body)
	if err != nil {
		return err
	}
	defer state.Close()
	if err := x.checkMD5(hex.EncodeToString(digest.Sum(nil))); err != nil {
		return err
	}
	result, err := s.Ingester.Live(x.ctx, w, state)
	if err != nil {
		return err
	}
	return x.replyWritten(result)
}

func (s *Server) adopt(x *exchange) error {
	platformID := x.query("platform_id")
	if !record.ValidID(platformID) {
		return api.BadRequest("platform_id must be the ID of the platform's current state version")
	}
	state, err := s.readState(x)
	if err != nil {
		return err
	}
	defer state.Close()
	result, err := s.Ingester.Live(x.ctx, ingest.Write{
		Origin: ingest.Origin{Workspace: x.ws, Source: record.Source{Kind: record.FromAdopt, ID: platformID}, RunID: x.query("run_id")},
		Force:  true,
	}, state)
	if err == nil {
		err = s.publishing.Adopt(x.ctx, result.Version, platformID)
	}
	if err != nil {
		return err
	}
	return x.replyWritten(result)
}
