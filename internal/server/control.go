package server

import (
	"errors"
	"net/http"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/publish"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/internal/render"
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
		return api.NotFound("%s has no state", x.ws)
	}
	if err := s.publishing.Resume(x.ctx, x.ws); err != nil {
		return err
	}
	return x.done()
}

func (s *Server) skip(x *exchange, v record.Version) error {
	err := s.publishing.Skip(x.ctx, v)
	if errors.Is(err, publish.ErrNotWaiting) {
		return api.Errorf(http.StatusConflict, "settled", "%v", err)
	}
	if err != nil {
		return err
	}
	return x.done()
}

func (s *Server) listFailures(x *exchange) error {
	return replyPage(x, s.status.Failures(x.ctx, x.grant.Workspaces, x.query("after")), func(f api.Failure) string { return f.ID })
}

// withFailure finds the failure that the path names, and answers for a handler that succeeds.
func (s *Server) withFailure(handle func(*exchange, record.Failure) error) func(*exchange) error {
	return func(x *exchange) error {
		f, err := s.Catalog.Failure(x.ctx, x.r.PathValue("id"))
		if err != nil {
			return err
		}
		if f == nil || !x.grant.Workspaces.Match(f.Workspace) {
			return api.NotFound("there is no failed job %.80q; `statemill failed` lists them", x.r.PathValue("id"))
		}
		if err := handle(x, *f); err != nil {
			return err
		}
		return x.done()
	}
}

func (s *Server) discardFailure(x *exchange, f record.Failure) error {
	return s.Catalog.DeleteFailure(x.ctx, f.ID)
}

// retryFailure keeps the failure until the job has succeeded. For a render, the renderer removes it.
func (s *Server) retryFailure(x *exchange, f record.Failure) error {
	if f.Stage != record.StageRender {
		return s.Ingester.RetryEvent(x.ctx, f)
	}
	v, err := s.status.Find(x.ctx, f.Workspace, f.VersionID)
	if err != nil {
		return err
	}
	return render.Again(x.ctx, s.Ledger, v, false)
}
