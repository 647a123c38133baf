package server

import (
	"io"
	"net/http"
	"strconv"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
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
func (s *Server) withVersion(handle func(*exchange, catalog.Version) error) func(*exchange) error {
	return func(x *exchange) error {
		v, err := s.findVersion(x, x.ws, x.r.PathValue("id"))
		if err != nil {
			return err
		}
		return handle(x, v)
	}
}

func (s *Server) findVersion(x *exchange, ws events.Workspace, id string) (catalog.Version, error) {
	v, err := s.status.Find(x.ctx, ws, id)
	switch {
	case err != nil:
		return catalog.Version{}, err
	case v != nil:
		return *v, nil
	case id == api.Latest:
		return catalog.Version{}, notFound("%s has no versions", ws)
	default:
		return catalog.Version{}, notFound("%s has no version %.80q", ws, id)
	}
}

func (s *Server) listWorkspaces(x *exchange) error {
	var after events.Workspace
	if text := x.query("after"); text != "" && after.UnmarshalText([]byte(text)) != nil {
		return badRequest("after must be the previous page's next")
	}
	return replyPage(x, s.Catalog.Workspaces(x.ctx, after), events.Workspace.String, func(ws events.Workspace) (*api.Workspace, error) {
		if !x.grant.Workspaces.Match(ws) {
			return nil, nil
		}
		described, err := s.status.Workspace(x.ctx, ws)
		if described.Latest == nil {
			return nil, err
		}
		return &described, err
	})
}

func (s *Server) getWorkspace(x *exchange) error {
	described, err := s.status.Workspace(x.ctx, x.ws)
	if err != nil {
		return err
	}
	if described.Latest == nil && described.Lock == nil {
		return notFound("%s has no versions", x.ws)
	}
	return x.reply(http.StatusOK, described)
}

func (s *Server) listVersions(x *exchange) error {
	view, err := s.status.View(x.ctx, x.ws)
	if err != nil {
		return err
	}
	return replyPage(x, s.Catalog.Versions(x.ctx, x.ws, x.query("after")), catalog.Version.Position, func(v catalog.Version) (*api.Version, error) {
		described, err := view.Describe(x.ctx, v)
		return &described, err
	})
}

func (s *Server) getVersion(x *exchange, v catalog.Version) error {
	view, err := s.status.View(x.ctx, x.ws)
	if err != nil {
		return err
	}
	described, err := view.Describe(x.ctx, v)
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, described)
}

// requireJSON says why a version has no JSON state, if it has none.
func (s *Server) requireJSON(x *exchange, v catalog.Version) error {
	result, err := s.Catalog.Render(x.ctx, v)
	switch {
	case err != nil:
		return err
	case result == nil:
		return fail(http.StatusNotFound, "not_rendered", "%s@%s is not rendered yet", v.Workspace, v.ID)
	case !result.HasJSON():
		return fail(http.StatusNotFound, result.Reason, "%s@%s has no JSON state: %s", v.Workspace, v.ID, result.Message)
	default:
		return nil
	}
}

func (s *Server) getReport(x *exchange, v catalog.Version) error {
	if err := s.requireJSON(x, v); err != nil {
		return err
	}
	report, err := s.Catalog.Report(x.ctx, v)
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, report)
}

func (s *Server) getJSON(x *exchange, v catalog.Version) error {
	redact, err := x.flag("redact")
	if err == nil && !redact {
		err = x.require(auth.Read)
	}
	if err == nil {
		err = s.requireJSON(x, v)
	}
	if err != nil {
		return err
	}
	if redact {
		// The stored document will not do: Terraform leaves some secrets unmarked that the schema knows.
		state, err := s.Catalog.ReadRaw(x.ctx, v)
		if err == nil {
			_, err = s.Schemas.Render(x.ctx, x, state, schemacache.RenderOptions{Pins: v.Pins, Redact: true})
		}
		return err
	}
	result, doc, err := s.Catalog.OpenJSON(x.ctx, v)
	if err != nil {
		return err
	}
	return s.sendSecrets(x, v, doc, result.Size)
}

func (s *Server) getRaw(x *exchange, v catalog.Version) error {
	if redact, err := x.flag("redact"); err != nil || redact {
		return badRequest("raw state cannot be redacted; ask for the JSON state")
	}
	return s.sendRaw(x, v)
}

func (s *Server) sendRaw(x *exchange, v catalog.Version) error {
	state, err := s.Catalog.OpenRaw(x.ctx, v)
	if err != nil {
		return err
	}
	x.Header().Set("Content-MD5", contentMD5(v.MD5))
	return s.sendSecrets(x, v, state, v.Size)
}

// sendSecrets is the only way that unredacted state leaves over HTTP, so that each read is logged.
func (s *Server) sendSecrets(x *exchange, v catalog.Version, content io.ReadCloser, size int64) error {
	defer content.Close()
	s.Log.Info("unredacted state was read", zap.String("token", x.grant.Name), zap.Stringer("workspace", v.Workspace),
		zap.String("version", v.ID), zap.String("route", x.r.Pattern))
	x.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	_, err := io.Copy(x, content)
	return err
}
