package server

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"net/http"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/ingest"
)

// readState takes in a body that is a raw state and nothing else.
func (s *Server) readState(x *exchange) (*ingest.State, error) {
	if x.r.ContentLength > s.Intake.MaxSize() {
		return nil, s.Intake.TooLarge()
	}
	state, err := s.Intake.Read(x)
	if err != nil {
		return nil, err
	}
	if err := x.checkMD5(state.MD5); err != nil {
		_ = state.Close()
		return nil, err
	}
	return state, nil
}

// contentMD5 turns a hex digest into the header's form.
func contentMD5(digest string) string {
	sum, _ := hex.DecodeString(digest)
	return base64.StdEncoding.EncodeToString(sum)
}

func (x *exchange) checkMD5(digest string) error {
	if claimed := x.r.Header.Get("Content-MD5"); claimed != "" && claimed != contentMD5(digest) {
		return fail(http.StatusBadRequest, "bad_md5", "the body does not match its Content-MD5, which is the digest in base64")
	}
	return nil
}

// write is every live write's way to intake.
func (s *Server) write(ctx context.Context, w ingest.Write, state *ingest.State) (ingest.Result, error) {
	defer s.Workers.Precedence.Live()()
	result, err := s.Intake.Live(ctx, w, state)
	if err != nil {
		return result, err
	}
	v := result.Version
	s.writes.WithLabelValues(string(w.Source.Kind), string(result.Outcome)).Inc()
	s.Log.Info("took in a state", zap.Stringer("workspace", v.Workspace), zap.String("version", v.ID),
		zap.Uint64("serial", v.Serial), zap.String("outcome", string(result.Outcome)))
	return result, nil
}

func (x *exchange) replyWritten(result ingest.Result) error {
	v := result.Version
	return x.reply(http.StatusOK, api.Written{Outcome: result.Outcome, Workspace: v.Workspace, ID: v.ID, Serial: v.Serial, Message: result.Note})
}
