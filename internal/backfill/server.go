package backfill

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/ingest"
	"github.com/statemill/statemill/internal/platform"
	"github.com/statemill/statemill/internal/spool"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

const (
	// maxAbsence is time enough for a server to restart.
	maxAbsence   = 2 * time.Minute
	noteInterval = 30 * time.Second
)

// Notef tells the user something, from any goroutine.
type Notef func(format string, args ...any)

// Server is a statemill server, called with the patience that a long job needs.
type Server struct {
	client *api.Client
	notef  Notef
	// noted is when the user was last told of a wait, in Unix seconds.
	noted atomic.Int64
}

// Reach returns the server behind client, once it has answered. A wrong address or token should
// fail now, and not be waited out.
func Reach(ctx context.Context, client *api.Client, notef Notef) (*Server, error) {
	_, err := client.Status(ctx)
	return &Server{client: client, notef: notef}, err
}

// ask repeats a call for as long as the server says that it is busy, and for a while if it is away.
func ask[T any](ctx context.Context, s *Server, call func() (T, error)) (T, error) {
	heard := time.Now()
	for try := 0; ; try++ {
		result, err := call()
		if err == nil || ctx.Err() != nil {
			return result, err
		}
		switch reply, answered := errors.AsType[*api.Error](err); {
		case !answered, reply.Code == "" && reply.Status >= http.StatusInternalServerError: // A proxy's reply has no code.
			if time.Since(heard) > maxAbsence {
				return result, fatal{err}
			}
		case reply.Status == http.StatusServiceUnavailable:
			heard = time.Now()
		case reply.Status == http.StatusUnauthorized:
			return result, fatal{err}
		default:
			return result, err
		}
		if now, last := time.Now().Unix(), s.noted.Load(); now-last >= int64(noteInterval.Seconds()) && s.noted.CompareAndSwap(last, now) {
			s.notef("waiting for the server: %v", err)
		}
		if err := pause(ctx, try); err != nil {
			return result, err
		}
	}
}

func (s *Server) known(ctx context.Context, ws events.Workspace, see func(ingest.Known) bool) error {
	_, err := ask(ctx, s, func() (none struct{}, _ error) {
		for known, err := range s.client.Known(ctx, ws) {
			if err != nil || !see(known) {
				return none, err
			}
		}
		return none, nil
	})
	return err
}

func (s *Server) add(ctx context.Context, p ingest.Past, state *spool.Spool) (ingest.Outcome, error) {
	written, err := ask(ctx, s, func() (api.Written, error) {
		return s.client.AddHistory(ctx, p, func() (io.Reader, error) { return state.Open() })
	})
	return written.Outcome, err
}

func (s *Server) addSchemas(ctx context.Context, dump []byte, opts schemacache.ImportOptions) ([]schemacache.Entry, error) {
	return ask(ctx, s, func() ([]schemacache.Entry, error) { return s.client.ImportSchemas(ctx, dump, opts) })
}

// versions returns a workspace's versions, newest first.
func (s *Server) versions(ctx context.Context, ws events.Workspace) ([]api.Version, error) {
	return ask(ctx, s, func() (all []api.Version, _ error) {
		for v, err := range s.client.Versions(ctx, ws) {
			if err != nil {
				return nil, err
			}
			all = append(all, v)
		}
		return all, nil
	})
}

// fetch holds a download from the server, which has then been checked to its end.
func (s *Server) fetch(ctx context.Context, open func() (io.ReadCloser, error)) (*spool.Spool, error) {
	return ask(ctx, s, func() (*spool.Spool, error) {
		body, err := open()
		if err != nil {
			return nil, err
		}
		defer body.Close()
		return spool.Fill(body)
	})
}

func (s *Server) fetchJSON(ctx context.Context, ws events.Workspace, id string) (*spool.Spool, error) {
	return s.fetch(ctx, func() (io.ReadCloser, error) { return s.client.JSON(ctx, ws, id, false) })
}

func contentOf(s *spool.Spool) platform.Content {
	return platform.Content{Size: s.Size(), Open: s.Open}
}

// refused reports whether a store turned something down, so that offering it again is of no use.
func refused(err error) bool {
	reply, answered := errors.AsType[*api.Error](err)
	return answered && reply.Status < http.StatusInternalServerError ||
		errors.As(err, new(*ingest.Refusal)) || errors.Is(err, schemacache.ErrInvalid)
}
