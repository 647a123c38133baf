package server

import (
	"encoding/base64"
	"encoding/hex"
	"net/http"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/ingest"
)

// readState takes in a body that is a raw state and nothing else.
func (s *Server) readState(x *exchange) (*ingest.State, error) {
	if x.r.ContentLength > s.Ingester.MaxSize {
		return nil, s.Ingester.TooLarge()
	}
	state, err := s.Ingester.Read(x)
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
		return api.Errorf(http.StatusBadRequest, "bad_md5", "the body does not match its Content-MD5, which is the digest in base64")
	}
	return nil
}

func (x *exchange) replyWritten(result ingest.Result) error {
	v := result.Version
	return x.reply(http.StatusOK, api.Written{Outcome: result.Outcome, Workspace: v.Workspace, ID: v.ID, Serial: v.Serial, Message: result.Note})
}
