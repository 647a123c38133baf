package platform

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
)

// ErrTooLarge ends a download that passes its limit.
var ErrTooLarge = errors.New("the state is larger than the limit")

var errNoLink = errors.New("the platform gave no usable URL for the state")

// Link is a URL that may be signed, and so is a secret. It is held in a closure, so that no formatter or encoder can print it.
type Link struct{ reveal func() string }

func newLink(url string) Link {
	if url == "" {
		return Link{}
	}
	return Link{reveal: func() string { return url }}
}

// Offered reports whether the platform gave this link.
func (l Link) Offered() bool { return l.reveal != nil }

// Content is bytes to send, which can be read more than once.
type Content struct {
	Size int64
	Open func() (io.ReadCloser, error)
}

// Read opens the content for use, and closes it.
func (c Content) Read(use func(io.Reader) error) error {
	r, err := c.Open()
	if err != nil {
		return err
	}
	defer r.Close()
	return use(r)
}

// Upload sends content to a signed URL, without the token. The URL is good for one upload.
func (c *Client) Upload(ctx context.Context, to Link, content Content) error {
	return c.call(ctx, "upload the state", func() error {
		resp, err := c.stream(ctx, http.MethodPut, to, &content, http.Header{"Content-Type": {"application/octet-stream"}})
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		_, _ = io.CopyN(io.Discard, resp.Body, 4<<10) // Only so that the connection is reused.
		return nil
	})
}

// Download streams a state. The reader fails with ErrTooLarge past limit bytes. The token goes only
// to the platform's own origin.
func (c *Client) Download(ctx context.Context, from Link, limit int64) (io.ReadCloser, error) {
	return c.download(ctx, "download the state", from, limit)
}

// SHA256 returns the digest of a download in hex, or "" if it is longer than limit.
func (c *Client) SHA256(ctx context.Context, from Link, limit int64) (string, error) {
	hash := sha256.New()
	body, err := c.Download(ctx, from, limit)
	if err == nil {
		defer body.Close()
		_, err = io.Copy(hash, body)
	}
	if errors.Is(err, ErrTooLarge) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

func (c *Client) download(ctx context.Context, action string, from Link, limit int64) (io.ReadCloser, error) {
	var body io.ReadCloser
	err := c.call(ctx, action, func() error {
		resp, err := c.stream(ctx, http.MethodGet, from, nil, http.Header{
			"Authorization": {"Bearer " + c.token},
			"Accept":        {"application/json"},
		})
		if err != nil {
			return err
		}
		if resp.StatusCode == http.StatusNoContent {
			_ = resp.Body.Close()
			return &Error{Status: http.StatusNotFound}
		}
		if resp.ContentLength > limit {
			_ = resp.Body.Close()
			return &Error{cause: ErrTooLarge}
		}
		body = download{http.MaxBytesReader(nil, resp.Body, limit), action}
		return nil
	})
	return body, err
}

type download struct {
	io.ReadCloser
	action string
}

func (d download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if _, past := errors.AsType[*http.MaxBytesError](err); past {
		err = ErrTooLarge
	} else if err != nil && !errors.Is(err, io.EOF) {
		err = &Error{Action: d.action, cause: err}
	}
	return n, err
}

// stream requests a link, which may be relative to the API.
func (c *Client) stream(ctx context.Context, method string, link Link, body *Content, header http.Header) (*http.Response, error) {
	if !link.Offered() {
		return nil, &Error{cause: errNoLink}
	}
	target, err := c.base.Parse(link.reveal())
	if err != nil {
		return nil, &Error{cause: errNoLink} // The parser's error quotes the URL.
	}
	req, err := http.NewRequestWithContext(ctx, method, target.String(), nil)
	if err != nil {
		return nil, &Error{cause: errNoLink}
	}
	req.Header = header
	if body != nil {
		r, err := body.Open()
		if err != nil {
			return nil, &Error{cause: err}
		}
		req.Body, req.ContentLength = &checkedBody{ReadCloser: r, left: body.Size}, body.Size
	}
	return c.streams.Do(req)
}

// checkedBody holds back its last bytes until the source has ended cleanly. A source that checks a
// hash reports damage only at its end, and by then the platform would have had a complete upload.
type checkedBody struct {
	io.ReadCloser
	left int64
}

func (b *checkedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.left -= int64(n)
	if b.left == 0 && err == nil {
		var extra int64
		extra, err = io.CopyN(io.Discard, b.ReadCloser, 1)
		b.left -= extra
	}
	switch {
	case b.left < 0:
		return 0, errors.New("the content is longer than its recorded size")
	case err != nil && !errors.Is(err, io.EOF):
		return 0, err
	}
	return n, err
}
