package server

import (
	"context"
	"net/http"

	"go.uber.org/zap"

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

// page serves a view, or its error as a page.
func (s *Server) page(view func(context.Context, web.Request) (web.Page, error)) func(*call) error {
	return func(x *call) error {
		var page web.Page
		err := s.catchPanic(x, func(x *call) (err error) {
			page, err = view(x.ctx, web.Request{Scope: x.grant.Workspaces, Workspace: x.ws, Query: x.r.URL.Query()})
			return err
		})
		if err == nil {
			return page.Write(x, http.StatusOK)
		}
		failure := errorReply(explainUnrenderable(err)).Error
		if failure.Status >= http.StatusInternalServerError && x.ctx.Err() == nil {
			s.Log.Error("a page failed", zap.String("route", x.r.Pattern), zap.Error(err))
		}
		return web.ErrorPage(failure).Write(x, failure.Status)
	}
}
