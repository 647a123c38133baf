package server

import (
	"cmp"
	"io"
	"net/http"
	"strconv"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/pattern"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/pkg/events"
)

func (s *Server) readRoutes() []route {
	return []route{
		{"GET /v1/workspaces", auth.List, s.listWorkspaces},
		{"GET " + workspacePath, auth.List, s.getWorkspace},
		{"GET " + workspacePath + "/versions", auth.List, s.listVersions},
		{"GET " + versionPath, auth.List, s.withVersion(s.getVersion)},
		{"GET " + versionPath + "/report", auth.List, s.withVersion(s.getReport)},
		{"GET " + versionPath + "/json", auth.List, s.withVersion(s.getJSON)},
		{"GET " + versionPath + "/raw", auth.Read, s.withVersion(s.getRaw)},
	}
}

// withVersion finds the version that the path names.
func (s *Server) withVersion(handle func(*call, record.Version) error) func(*call) error {
	return func(x *call) error {
		v, err := s.status.Find(x.ctx, x.ws, x.r.PathValue("id"))
		if err != nil {
			return err
		}
		return handle(x, v)
	}
}

func (s *Server) listWorkspaces(x *call) error {
	var after events.Workspace
	if text := x.query("after"); text != "" && after.UnmarshalText([]byte(text)) != nil {
		return api.BadRequest("after must be the previous page's next")
	}
	wanted, err := pattern.Parse(cmp.Or(x.query("workspaces"), "*"))
	if err != nil {
		return api.BadRequest("%v", err)
	}
	matches := func(ws events.Workspace) bool { return x.grant.Workspaces.Match(ws) && wanted.Match(ws) }
	return replyPage(x, s.status.Workspaces(x.ctx, after, matches), func(ws api.Workspace) string { return ws.Name.String() })
}

func (s *Server) getWorkspace(x *call) error {
	described, err := s.status.Workspace(x.ctx, x.ws)
	if err != nil {
		return err
	}
	if described.Latest == nil && described.Lock == nil && described.Damage == "" {
		return api.NotFound("%s has no versions", x.ws)
	}
	return x.reply(described, nil)
}

func (s *Server) listVersions(x *call) error {
	view, err := s.status.View(x.ctx, x.ws)
	if err != nil {
		return err
	}
	return replyPage(x, view.Versions(x.ctx, x.query("after")), func(v api.Version) string { return v.Position })
}

func (s *Server) getVersion(x *call, v record.Version) error {
	view, err := s.status.View(x.ctx, x.ws)
	if err != nil {
		return err
	}
	described, err := view.Describe(x.ctx, v)
	if err == nil {
		described.Aside, err = s.status.IsAside(x.ctx, v)
	}
	return x.reply(described, err)
}

// requireJSON says why a version has no JSON state, if it has none.
func (s *Server) requireJSON(x *call, v record.Version) error {
	result, err := s.Catalog.Render(x.ctx, v)
	switch {
	case err != nil:
		return err
	case result == nil:
		if deleted, err := s.Catalog.IsDeleted(x.ctx, v.Workspace, v.ID); deleted || err != nil {
			return cmp.Or(err, catalog.ErrDeleted)
		}
		return api.Errorf(http.StatusNotFound, "not_rendered", "%s@%s is not rendered yet", v.Workspace, v.ID)
	case !result.HasJSON():
		return api.Errorf(http.StatusNotFound, result.Reason, "%s@%s has no JSON state: %s", v.Workspace, v.ID, result.Message)
	default:
		return nil
	}
}

func (s *Server) getReport(x *call, v record.Version) error {
	redact, err := x.flag("redact")
	if err == nil {
		err = s.requireJSON(x, v)
	}
	switch {
	case redact && catalog.UnlessDamage(err) == nil:
		return x.reply(s.history.RedactionReport(x.ctx, v))
	case err != nil:
		return err
	default:
		return x.reply(s.Catalog.Report(x.ctx, v))
	}
}

func (s *Server) getJSON(x *call, v record.Version) error {
	redact, err := x.flag("redact")
	if err == nil && !redact {
		err = x.require(auth.Read)
	}
	if err == nil {
		err = s.requireJSON(x, v)
	}
	if err != nil && (!redact || !catalog.IsDamage(err)) { // Redacted JSON state is made from the raw state.
		return err
	}
	if redact {
		doc, err := s.history.Redact(x.ctx, v)
		if err != nil {
			return err
		}
		defer doc.Close()
		return x.sendSpool(doc)
	}
	result, doc, err := s.Catalog.OpenJSON(x.ctx, v)
	if err != nil {
		return err
	}
	return s.sendSecrets(x, v, doc, result.Size)
}

func (s *Server) getRaw(x *call, v record.Version) error {
	if redact, err := x.flag("redact"); err != nil || redact {
		return api.BadRequest("raw state cannot be redacted; ask for the JSON state")
	}
	return s.sendRaw(x, v)
}

func (s *Server) sendRaw(x *call, v record.Version) error {
	state, err := s.Catalog.OpenRaw(x.ctx, v)
	if err != nil {
		return err
	}
	x.Header().Set("Content-MD5", contentMD5(v.MD5))
	return s.sendSecrets(x, v, state, v.Size)
}

// sendSecrets is the only way that unredacted state leaves over HTTP, so that each read is logged.
func (s *Server) sendSecrets(x *call, v record.Version, content io.ReadCloser, size int64) error {
	defer content.Close()
	s.Log.Info("unredacted state was read", zap.String("token", x.grant.Name), zap.Stringer("workspace", v.Workspace),
		zap.String("version", v.ID), zap.String("route", x.r.Pattern))
	x.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	_, err := io.Copy(x, content)
	return err
}
