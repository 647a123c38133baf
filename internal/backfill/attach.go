package backfill

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	"github.com/statemill/statemill/internal/platform"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// attachment is what became of a version under --attach.
type attachment string

const (
	attached     attachment = "attached"
	hadJSON      attachment = "had_json"
	notOffered   attachment = "not_offered"
	withheld     attachment = "withheld"
	notKept      attachment = "not_kept"
	attachFailed attachment = "failed"
)

// readBacks is how often the platform is asked for JSON state that it may still be storing.
const readBacks = 5

// Attacher uploads JSON state to the platform's existing versions, where the platform allows that.
type Attacher struct {
	Client      *platform.Client
	Server      *Server
	MinFidelity jsonstate.Fidelity
	Workers     int
}

// Attach deals with every stored item. They must have been rendered.
func (a Attacher) Attach(ctx context.Context, items []*Item) error {
	return forEach(ctx, a.Workers, filter(items, (*Item).stored), func(ctx context.Context, it *Item) (err error) {
		switch {
		case it.hasJSON:
			it.attachment = hadJSON
		case !it.takesJSON:
			it.attachment = notOffered
		case it.render.Fidelity == "" || !it.render.Fidelity.AtLeast(a.MinFidelity):
			it.attachment = withheld
		default:
			it.attachment, err = a.attach(ctx, it)
		}
		if err == nil || isFatal(ctx, err) {
			return err
		}
		it.attachment, it.Err = attachFailed, fmt.Errorf("attaching its JSON state: %w", err)
		return nil
	})
}

func (a Attacher) attach(ctx context.Context, it *Item) (attachment, error) {
	document, err := a.Server.fetchJSON(ctx, it.Workspace, it.storedAs)
	if err != nil {
		return "", err
	}
	defer document.Close()
	// A URL takes one upload, so each try asks for another, and learns whether the last one arrived.
	sent := false
	v, err := retry(ctx, func() (platform.Version, error) {
		v, err := a.Client.Version(ctx, it.ID)
		if err != nil || v.JSON.Offered() || !v.JSONUpload.Offered() {
			return v, err
		}
		sent = true
		return v, a.Client.Upload(ctx, v.JSONUpload, contentOf(document))
	})
	switch {
	case err != nil:
		return "", err
	case !sent && v.JSON.Offered():
		return hadJSON, nil
	case !sent:
		return notOffered, nil
	}
	// Some servers accept an upload and discard it.
	for try := range readBacks {
		if v, err = readVersion(ctx, a.Client, it.ID); err != nil {
			return "", err
		}
		if v.JSON.Offered() {
			digest, err := digestAt(ctx, a.Client, v.JSON, document.Size())
			if digest == document.SHA256() || err != nil && !platform.Refused(err) {
				return attached, err
			}
		}
		if err := pause(ctx, try); err != nil {
			return "", err
		}
	}
	return notKept, nil
}

// digestAt returns the SHA-256 of a download, or "" if it is longer than size.
func digestAt(ctx context.Context, client *platform.Client, link platform.Link, size int64) (string, error) {
	digest, err := retry(ctx, func() (string, error) {
		body, err := client.Download(ctx, link, size)
		if err != nil {
			return "", err
		}
		defer body.Close()
		hash := sha256.New()
		if _, err := io.Copy(hash, body); err != nil {
			return "", err
		}
		return hex.EncodeToString(hash.Sum(nil)), nil
	})
	if errors.Is(err, platform.ErrTooLarge) {
		return "", nil
	}
	return digest, err
}
