package server

import (
	"errors"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/maintenance"
)

func (s *Server) maintenanceRoutes() []route {
	return []route{
		{"GET /v1/verify", auth.Admin, everywhere(s.verify)},
		{"DELETE " + workspacePath, auth.Admin, s.deleteWorkspace},
		{"DELETE " + workspacePath + "/versions", auth.Admin, s.deleteVersions},
	}
}

func (s *Server) verify(x *exchange) error {
	return replyLines(x, maintenance.Verifier{Catalog: s.Catalog, Schemas: s.Schemas, Tokens: s.Tokens, Ledger: s.Ledger}.Verify(x.ctx))
}

func (s *Server) deleteWorkspace(x *exchange) error {
	if x.r.URL.Query().Has("before") {
		return api.BadRequest("this route deletes the whole workspace; before goes with …/versions")
	}
	return s.delete(x, time.Time{})
}

func (s *Server) deleteVersions(x *exchange) error {
	before, err := time.Parse(time.RFC3339, x.query("before"))
	if err != nil || before.IsZero() {
		return api.BadRequest("before must be a time such as 2025-01-31T00:00:00Z")
	}
	return s.delete(x, before)
}

func (s *Server) delete(x *exchange, before time.Time) error {
	dryRun, err := x.flag("dry_run")
	if err != nil {
		return err
	}
	plan, err := maintenance.PlanDeletion(x.ctx, s.Ledger, s.Catalog, x.ws, before)
	switch {
	case errors.Is(err, maintenance.ErrNothingStored):
		return api.NotFound("%s has no versions", x.ws)
	case err != nil:
		return err
	case dryRun:
		return x.reply(http.StatusOK, plan.Summary)
	case x.r.URL.Query().Has("newest") && plan.Summary.Newest() != "" && plan.Summary.Newest() != x.query("newest"):
		err = maintenance.ErrChanged
	default:
		err = plan.Run(x.ctx, "statemill delete, with token "+x.grant.Name)
	}
	switch {
	case errors.Is(err, maintenance.ErrChanged):
		return api.Errorf(http.StatusConflict, "changed", "%v", maintenance.ErrChanged)
	case errors.Is(err, maintenance.ErrLocked):
		return api.Errorf(http.StatusLocked, "locked", "%v", err)
	case errors.Is(err, maintenance.ErrPublishing):
		return api.Errorf(http.StatusServiceUnavailable, "publishing", "%v; try again in a moment", err)
	case err != nil:
		return err
	}
	s.Log.Info("versions were deleted", zap.String("token", x.grant.Name), zap.Stringer("workspace", x.ws),
		zap.Int("versions", len(plan.Summary.Versions)), zap.Bool("whole", before.IsZero()))
	return x.reply(http.StatusOK, plan.Summary)
}
