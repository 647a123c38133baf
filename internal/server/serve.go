package server

import (
	"errors"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ingest"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/pkg/events"
)

// ServeHTTP never redirects: Terraform would repeat a POST as a GET, and report success.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if _, pattern := s.mux.Handler(r); pattern != "" && path.Clean(r.URL.Path) == r.URL.Path {
		s.mux.ServeHTTP(w, r)
		return
	}
	s.serve(route{pattern: "unknown", handle: unknownRoute}).ServeHTTP(w, r)
}

// unknownRoute does not answer 404, which Terraform would take for an empty workspace.
func unknownRoute(x *exchange) error {
	return api.Errorf(http.StatusBadRequest, "unknown_route", "there is no route %.20s %.200q; a backend's address is /v1/workspaces/ORG/NAME/state",
		x.r.Method, x.r.URL.Path)
}

func (s *Server) serve(route route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		timer := prometheus.NewTimer(s.duration.WithLabelValues(route.pattern))
		x := newExchange(w, r, s.ClientTimeout)
		defer func() {
			timer.ObserveDuration()
			s.requests.WithLabelValues(route.pattern, strconv.Itoa(x.code)).Inc()
		}()
		err := s.admit(x, route)
		if err == nil {
			err = route.handle(x)
		}
		if err != nil {
			s.answerError(x, route, err)
		}
	})
}

func (s *Server) admit(x *exchange, route route) (err error) {
	// A browser that has shown the web page adds its password to forms that other sites post here.
	if new(http.CrossOriginProtection).Check(x.r) != nil {
		return api.Errorf(http.StatusForbidden, "forbidden", "a page on another site may not write here")
	}
	if route.needs == signed {
		return nil
	}
	_, token, basic := x.r.BasicAuth()
	if scheme, rest, _ := strings.Cut(x.r.Header.Get("Authorization"), " "); !basic && strings.EqualFold(scheme, "Bearer") {
		token = rest
	}
	if x.grant, err = s.Tokens.Check(x.ctx, token); err != nil {
		return err
	}
	if err := x.require(route.needs); err != nil {
		return err
	}
	if !strings.Contains(route.pattern, "{org}") {
		return nil
	}
	if x.ws, err = events.ParseWorkspace(x.r.PathValue("org") + "/" + x.r.PathValue("name")); err != nil {
		return api.BadRequest("%v", err)
	}
	return x.cover(x.ws)
}

var refusalStatus = map[ingest.Reason]int{
	ingest.NotState:    http.StatusBadRequest,
	ingest.BadRequest:  http.StatusBadRequest,
	ingest.TooLarge:    http.StatusRequestEntityTooLarge,
	ingest.Locked:      http.StatusLocked,
	ingest.LockNotHeld: http.StatusConflict,
	ingest.Stale:       http.StatusConflict,
}

// errorBody carries the holder at its top, where Terraform looks for it.
type errorBody struct {
	*api.Error
	*api.BackendLock
}

func explain(err error) errorBody {
	if refusal, ok := errors.AsType[*ingest.Refusal](err); ok {
		return errorBody{api.Errorf(refusalStatus[refusal.Reason], string(refusal.Reason), "%s", refusal.Message), (*api.BackendLock)(refusal.Holder)}
	}
	failure, ok := errors.AsType[*api.Error](err)
	switch {
	case ok:
	case errors.Is(err, auth.ErrUnknown):
		failure = api.Errorf(http.StatusUnauthorized, "unauthorized", "%v", err)
	case errors.Is(err, ledger.ErrLost), catalog.IsDamage(err):
		failure = api.Errorf(http.StatusInternalServerError, "damaged", "stored data is missing or damaged: %v", err)
	default:
		failure = api.Errorf(http.StatusServiceUnavailable, "unavailable", "the queue or the blob store is full or unavailable; the server's log has the cause")
	}
	return errorBody{Error: failure}
}

func (s *Server) answerError(x *exchange, route route, err error) {
	body := explain(err)
	level := zap.InfoLevel
	switch {
	case x.ctx.Err() != nil, body.Status == http.StatusNotFound:
		level = zap.DebugLevel
	case body.Status >= http.StatusInternalServerError:
		level = zap.ErrorLevel
	}
	// Terraform never shows a reply's body, so the log is where its user finds the reason.
	s.Log.Log(level, "a request failed", zap.String("route", route.pattern), zap.String("workspace", strings.Trim(x.ws.String(), "/")),
		zap.String("token", x.grant.Name), zap.Int("status", body.Status), zap.Error(err))
	if x.code != 0 {
		panic(http.ErrAbortHandler) // Part of a body is out. Only a broken connection says that it is not whole.
	}
	header := x.Header()
	header.Del("Content-Length")
	header.Del("Content-MD5")
	switch body.Status {
	case http.StatusUnauthorized:
		header.Set("WWW-Authenticate", `Basic realm="statemill"`)
	case http.StatusServiceUnavailable:
		header.Set("Retry-After", "2")
	}
	_ = x.reply(body.Status, body) // The client has gone if this fails.
}
