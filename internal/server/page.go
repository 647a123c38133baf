package server

import (
	"context"
	"net/http"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/web"
)

func (h historyServer) pageRoutes() []route {
	site := &web.Site{Ledger: h.Ledger, Catalog: h.Catalog, Status: h.status, History: h.reader}
	return []route{
		{"GET /{$}", auth.List, h.page(site.Overview)},
		{"GET /ui/workspaces", auth.List, h.page(site.Workspaces)},
		{"GET /ui/workspaces/{org}/{name}", auth.List, h.page(site.Timeline)},
		{"GET /ui/workspaces/{org}/{name}/diff", auth.List, h.page(site.Comparison)},
		{"GET /ui/schemas", auth.List, h.page(site.Schemas)},
	}
}

// page serves a view, or its error as a page.
func (h historyServer) page(view func(context.Context, web.Request) (web.Page, error)) func(*exchange) error {
	return func(x *exchange) error {
		page, err := view(x.ctx, web.Request{Scope: x.grant.Workspaces, Workspace: x.ws, Query: x.r.URL.Query()})
		if err == nil {
			return page.Write(x, http.StatusOK)
		}
		failure := explain(explainUnrenderable(err)).Error
		if failure.Status >= http.StatusInternalServerError && x.ctx.Err() == nil {
			h.Log.Error("a page failed", zap.String("route", x.r.Pattern), zap.Error(err))
		}
		return web.ErrorPage(failure).Write(x, failure.Status)
	}
}
