package server

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/pkg/events"
)

// exchange is one request and its reply. Read and Write are the two bodies, with deadlines.
type exchange struct {
	http.ResponseWriter
	r     *http.Request
	ctx   context.Context
	grant auth.Grant
	// ws is the workspace in the path, if there is one.
	ws events.Workspace
	// code is the status that was sent, or 0.
	code int

	control *http.ResponseController
	timeout time.Duration
	// unread is what the client still has to send before its deadline moves.
	unread int
}

// A client must move this much in each timeout. A deadline for the whole body would cut off large
// states, and one for each read would let a byte at a time hold a connection for good.
const progressSize = 64 << 10

func newExchange(w http.ResponseWriter, r *http.Request, timeout time.Duration) *exchange {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	x := &exchange{ResponseWriter: w, r: r, ctx: r.Context(), control: http.NewResponseController(w), timeout: timeout}
	// The server drains a body that the handler leaves unread. With none, a deadline would only cancel the request.
	var deadline time.Time
	if r.ContentLength != 0 {
		deadline = time.Now().Add(timeout)
	}
	_ = x.control.SetReadDeadline(deadline)
	return x
}

func (x *exchange) Read(p []byte) (int, error) {
	if x.unread <= 0 {
		x.unread = progressSize
		_ = x.control.SetReadDeadline(time.Now().Add(x.timeout))
	}
	n, err := x.r.Body.Read(p)
	x.unread -= n
	switch {
	case err == nil:
	case errors.Is(err, io.EOF):
		// A deadline that passed after the body's end would cancel the request.
		_ = x.control.SetReadDeadline(time.Time{})
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = api.Errorf(http.StatusRequestTimeout, "too_slow", "the body arrived too slowly")
	default:
		err = api.BadRequest("the body was cut off")
	}
	return n, err
}

func (x *exchange) WriteHeader(code int) {
	x.code = code
	x.ResponseWriter.WriteHeader(code)
}

func (x *exchange) Write(p []byte) (n int, err error) {
	if x.code == 0 {
		x.code = http.StatusOK
	}
	for err == nil && n < len(p) {
		_ = x.control.SetWriteDeadline(time.Now().Add(x.timeout))
		var written int
		written, err = x.ResponseWriter.Write(p[n:min(len(p), n+progressSize)])
		n += written
	}
	return n, err
}

// readAll returns a body that must fit in memory.
func (x *exchange) readAll(limit int64) ([]byte, error) {
	tooLarge := api.Errorf(http.StatusRequestEntityTooLarge, "too_large", "the body is larger than %d bytes", limit)
	if x.r.ContentLength > limit {
		return nil, tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(x, limit+1))
	if int64(len(data)) > limit {
		return nil, tooLarge
	}
	return data, err
}

func (x *exchange) reply(code int, body any) error {
	x.WriteHeader(code)
	return json.NewEncoder(x).Encode(body)
}

// done answers a request that has no result.
func (x *exchange) done() error { return x.reply(http.StatusOK, struct{}{}) }

func (x *exchange) require(right auth.Right) error {
	if !x.grant.Has(right) {
		return api.Errorf(http.StatusForbidden, "forbidden", "the role of token %q does not allow this", x.grant.Name)
	}
	return nil
}

func (x *exchange) cover(ws events.Workspace) error {
	if !x.grant.Workspaces.Match(ws) {
		return api.Errorf(http.StatusForbidden, "forbidden", "token %q does not cover %s", x.grant.Name, ws)
	}
	return nil
}

func (x *exchange) query(name string) string { return x.r.URL.Query().Get(name) }

// flag refuses what is neither true nor false, so that a mistyped ?redact= does not leak. The name alone is true.
func (x *exchange) flag(name string) (bool, error) {
	if x.query(name) == "" {
		return x.r.URL.Query().Has(name), nil
	}
	value, err := strconv.ParseBool(x.query(name))
	if err != nil {
		return false, api.BadRequest("%s must be true or false", name)
	}
	return value, nil
}

const (
	defaultPageSize = 100
	maxPageSize     = 1000
)

// replyPage answers with the first items of a listing. position gives the value of `after` that resumes behind an item.
func replyPage[T any](x *exchange, items iter.Seq2[T, error], position func(T) string) error {
	limit := defaultPageSize
	if text := x.query("limit"); text != "" {
		limit, _ = strconv.Atoi(text)
	}
	if limit < 1 || limit > maxPageSize {
		return api.BadRequest("limit must be from 1 to %d", maxPageSize)
	}
	page, err := api.ReadPage(items, limit, position)
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, page)
}

// replyAll answers with a listing that is short enough for one page.
func replyAll[T any](x *exchange, items []T) error {
	return x.reply(http.StatusOK, api.Page[T]{Items: append([]T{}, items...)})
}
