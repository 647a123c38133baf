package server

import (
	"context"
	"net/http"
	"strings"

	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/web"
)

func (s *Server) pageRoutes() []route {
	site := &web.Site{Ledger: s.Ledger, Catalog: s.Catalog, Status: s.status, History: s.history}
	return []route{
		{"GET /{$}", auth.List, s.page(site.Overview)},
		{"GET /ui/workspaces", auth.List, s.page(site.Workspaces)},
		{"GET /ui/workspaces/{org}/{name}", auth.List, s.page(site.Timeline)},
		{"GET /ui/workspaces/{org}/{name}/diff", auth.List, s.page(site.Comparison)},
		{"GET /ui/schemas", auth.List, s.page(site.Schemas)},
	}
}

func isPage(pattern string) bool { return pattern == "GET /{$}" || strings.Contains(pattern, " /ui/") }

func (s *Server) page(view func(context.Context, web.Request) (web.Page, error)) func(*call) error {
	return func(x *call) error {
		page, err := view(x.ctx, web.Request{Scope: x.scope(), Workspace: x.ws, Query: x.r.URL.Query()})
		if err != nil {
			return explainUnrenderable(err)
		}
		page.Visitor = x.visitor()
		return page.Write(x, http.StatusOK)
	}
}
