package server

import (
	"io"
	"net/http"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/spool"
)

// spoolBody receives a body that may be too large to keep in memory while its request waits.
func (x *call) spoolBody(limit int64) (*spool.Spool, error) {
	tooLarge := api.Errorf(http.StatusRequestEntityTooLarge, "too_large", "the body is larger than %d bytes", limit)
	if x.r.ContentLength > limit {
		return nil, tooLarge
	}
	body, err := spool.Fill(io.LimitReader(x, limit+1))
	if err == nil && body.Size() > limit {
		_ = body.Close()
		return nil, tooLarge
	}
	return body, err
}

// sendSpool writes the content of a finished spool to the client.
func (x *call) sendSpool(content *spool.Spool) error {
	r, err := content.Open()
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.Copy(x, r)
	return err
}
