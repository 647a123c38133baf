package server

import (
	"errors"
	"net/http"

	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ledger"
)

// controlRoutes let an operator see what is stuck, and move it on.
func (s *Server) controlRoutes() []route {
	return []route{
		{"GET /v1/status", auth.List, s.getStatus},
		{"POST " + workspacePath + "/resume", auth.Write, s.resume},
		{"POST " + versionPath + "/skip", auth.Write, s.withVersion(s.skip)},
		{"GET /v1/failures", auth.List, s.listFailures},
		{"POST /v1/failures/{id}/retry", auth.Write, s.withFailure(s.retryFailure)},
		{"DELETE /v1/failures/{id}", auth.Admin, s.withFailure(s.discardFailure)},
	}
}

func (s *Server) getStatus(x *exchange) error {
	status, err := s.status.Pipeline(x.ctx)
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, status)
}

func (s *Server) resume(x *exchange) error {
	head, err := s.Ledger.Head(x.ctx, x.ws)
	if err != nil {
		return err
	}
	if head.Version == nil {
		return notFound("%s has no state", x.ws)
	}
	if err := s.Ledger.Resume(x.ctx, x.ws); err != nil {
		return err
	}
	return x.done()
}

func (s *Server) skip(x *exchange, v catalog.Version) error {
	err := s.Ledger.Skip(x.ctx, v)
	if errors.Is(err, ledger.ErrSettled) {
		return fail(http.StatusConflict, "settled", "%v", err)
	}
	if err != nil {
		return err
	}
	return x.done()
}

func (s *Server) listFailures(x *exchange) error {
	id := func(f catalog.Failure) string { return f.ID }
	return replyPage(x, s.Catalog.Failures(x.ctx, x.query("after")), id, func(f catalog.Failure) (*catalog.Failure, error) {
		if !x.grant.Workspaces.Match(f.Workspace) {
			return nil, nil
		}
		return &f, nil
	})
}

// withFailure finds the failure that the path names, and answers for a handler that succeeds.
func (s *Server) withFailure(handle func(*exchange, catalog.Failure) error) func(*exchange) error {
	return func(x *exchange) error {
		f, err := s.Catalog.Failure(x.ctx, x.r.PathValue("id"))
		if err != nil {
			return err
		}
		if f == nil || !x.grant.Workspaces.Match(f.Workspace) {
			return notFound("there is no failed job %.80q; `statemill failed` lists them", x.r.PathValue("id"))
		}
		if err := handle(x, *f); err != nil {
			return err
		}
		return x.done()
	}
}

func (s *Server) discardFailure(x *exchange, f catalog.Failure) error {
	return s.Catalog.DeleteFailure(x.ctx, f.ID)
}

// retryFailure keeps the failure until the job has succeeded. For a render, the renderer removes it.
func (s *Server) retryFailure(x *exchange, f catalog.Failure) error {
	if f.Stage == catalog.StageRender {
		v, err := s.findVersion(x, f.Workspace, f.VersionID)
		if err != nil {
			return err
		}
		return s.Ledger.Enqueue(x.ctx, ledger.Recent, v)
	}
	event, err := s.Catalog.FailedEvent(x.ctx, f)
	if err == nil {
		err = s.takeEvent(x.ctx, f.ID, f.Workspace, event)
	}
	if err != nil {
		return err
	}
	return s.discardFailure(x, f)
}
