package server

import (
	"context"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/server/web"
)

func (s *Server) page(view func(context.Context, web.Request) (web.Page, error)) func(*call) error {
	return func(x *call) error {
		page, err := view(x.ctx, web.Request{Scope: x.scope(), Workspace: x.ws, Query: x.r.URL.Query(), ServerURL: s.serverURL(x.r)})
		if err != nil {
			return explainUnrenderable(err)
		}
		if page.Redirect != "" {
			return x.redirect(page.Redirect)
		}
		code := http.StatusOK
		if page.Fault != nil {
			code = errorReply(page.Fault).Status
			s.Log.Error("a part of a page could not be read", zap.String("path", x.r.URL.Path), zap.Error(page.Fault))
		}
		page.Visitor = x.visitor()
		return page.Write(x, code)
	}
}

// plainHost matches a host that can stand in a command and in a configuration as it is.
var plainHost = regexp.MustCompile(`^[\w.:\[\]-]+$`)

func (s *Server) serverURL(r *http.Request) string {
	switch {
	case s.PublicURL != "":
		return s.PublicURL
	case !plainHost.MatchString(r.Host):
		return "https://statemill.example.com"
	case r.TLS != nil:
		return "https://" + r.Host
	default:
		return "http://" + r.Host
	}
}

// wantsPage reports whether a request that has no route comes from a person at a browser.
func wantsPage(r *http.Request) bool {
	underUI := strings.HasPrefix(path.Clean(r.URL.Path)+"/", "/ui/")
	return r.Method == http.MethodGet && (underUI || strings.Contains(r.Header.Get("Accept"), "text/html"))
}

// unknownPage has the status of unknownRoute, for the same reason.
func (s *Server) unknownPage(x *call) error {
	similar := &url.URL{Path: path.Clean(x.r.URL.Path), RawQuery: x.r.URL.RawQuery}
	page := web.UnknownPage("")
	if _, pattern := s.mux.Handler(&http.Request{Method: http.MethodGet, URL: similar}); isPage(pattern) {
		page = web.UnknownPage(localPage(similar.String()))
	}
	page.Visitor = x.visitor()
	return page.Write(x, http.StatusBadRequest)
}
