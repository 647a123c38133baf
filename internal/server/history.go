package server

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/history"
	"github.com/statemill/statemill/internal/pattern"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// historyServer compares and searches versions here, for tokens that may not see their secrets.
type historyServer struct {
	*Server
	reader *history.Reader
}

func (s *Server) historyRoutes() []route {
	h := historyServer{s, history.New(s.Catalog, s.Schemas, s.status)}
	return append([]route{
		{"GET " + versionPath + "/diff", auth.List, s.withVersion(h.diff)},
		{"GET " + workspacePath + "/log", auth.List, h.log},
		{"GET /v1/find", auth.List, h.find},
	}, h.pageRoutes()...)
}

func (h historyServer) diff(x *exchange, to catalog.Version) error {
	ref, err := api.ParseRef(x.query("from"))
	if err != nil {
		return badRequest("from: %v", err)
	}
	if err := x.cover(ref.Workspace); err != nil {
		return err
	}
	from, err := h.findVersion(x, ref.Workspace, ref.ID)
	if err != nil {
		return err
	}
	return explainUnrenderable(replyLines(x, h.reader.Diff(x.ctx, &from, to)))
}

// explainUnrenderable gives a version that can never render the answer that its JSON state would get.
func explainUnrenderable(err error) error {
	if refusal, ok := errors.AsType[*jsonstate.Error](err); ok {
		return fail(http.StatusNotFound, refusal.Code, "%v", err)
	}
	return err
}

func (h historyServer) log(x *exchange) error {
	address := x.query("address")
	if address == "" {
		return badRequest("address must name a resource, a module or an output, such as aws_instance.web")
	}
	if _, err := h.findVersion(x, x.ws, api.Latest); err != nil {
		return err
	}
	return replyLines(x, h.reader.Log(x.ctx, x.ws, address))
}

func (h historyServer) find(x *exchange) (err error) {
	search := api.Search{ID: x.query("id"), Type: x.query("type"), Provider: x.query("provider")}
	if search == (api.Search{}) {
		return badRequest("give an id, a type or a provider to find")
	}
	if search.Workspaces, err = pattern.Parse(cmp.Or(x.query("workspaces"), "*")); err != nil {
		return badRequest("workspaces: %v", err)
	}
	return replyLines(x, h.reader.Find(x.ctx, x.grant.Workspaces, search))
}
