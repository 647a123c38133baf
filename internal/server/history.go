package server

import (
	"errors"
	"net/http"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/query/status"
	"github.com/statemill/statemill/internal/server/auth"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// historyRoutes compare versions in the server, for tokens that may not see their secrets.
func (s *Server) historyRoutes() []route {
	return []route{
		{"GET " + versionPath + "/diff", auth.List, s.withVersion(s.diff)},
		{"GET " + workspacePath + "/log", auth.List, s.log},
	}
}

func (s *Server) diff(x *call, to record.Version) error {
	from, err := s.findFrom(x, to)
	if err != nil {
		return err
	}
	return explainUnrenderable(replyLinesThrough(x, new(lineQueue), s.history.Diff(x.ctx, from, to)))
}

// findFrom returns the version that the request names, or else the one before to, if there is one.
func (s *Server) findFrom(x *call, to record.Version) (*record.Version, error) {
	if !x.r.URL.Query().Has("from") {
		return s.status.Previous(x.ctx, to)
	}
	ref, err := status.ParseRef(x.query("from"))
	if err != nil {
		return nil, api.BadRequest("from: %v", err)
	}
	if err := x.require(auth.List, ref.Workspace); err != nil {
		return nil, err
	}
	from, err := s.status.Find(x.ctx, ref.Workspace, ref.ID)
	return &from, err
}

// explainUnrenderable gives a version that can never render the answer that its JSON state would get.
func explainUnrenderable(err error) error {
	if refusal, ok := errors.AsType[*jsonstate.Error](err); ok {
		return api.Errorf(http.StatusNotFound, refusal.Code, "%v", err)
	}
	return err
}

func (s *Server) log(x *call) error {
	// The log itself reports a damaged version.
	if _, err := s.status.Find(x.ctx, x.ws, api.Latest); catalog.UnlessDamage(err) != nil {
		return err
	}
	address := x.query("address")
	if address == "" {
		return replyLines(x, s.index.Summary(x.ctx, x.ws))
	}
	q := new(lineQueue)
	return replyLinesThrough(x, q, s.index.Log(x.ctx, x.ws, address, q.backlog))
}
