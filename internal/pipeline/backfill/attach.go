package backfill

import (
	"context"
	"fmt"
	"time"

	"github.com/statemill/statemill/internal/helpers/retry"
	"github.com/statemill/statemill/internal/pipeline/source"
	"github.com/statemill/statemill/internal/terraform/platform"
	"github.com/statemill/statemill/pkg/jsonstate"
)

const (
	attached         source.Attachment = "attached"
	hadJSON          source.Attachment = "had_json"
	notOffered       source.Attachment = "not_offered"
	belowMinFidelity source.Attachment = "withheld"
	notKept          source.Attachment = "not_kept"
	attachFailed     source.Attachment = "failed"
)

// readBack says how often the platform is asked for JSON state that it may still be storing.
var readBack = retry.Policy{First: 50 * time.Millisecond, Max: 2 * time.Second, Tries: 5}

// Attacher is the settings for uploading JSON state to the platform's existing versions, where it allows that.
type Attacher struct {
	Client      *platform.Client
	MinFidelity jsonstate.Fidelity
}

// attach deals with a version that has been rendered. It fails only if every later version would too.
func (j *Job) attach(ctx context.Context, v *source.Item) (err error) {
	switch {
	case !v.Stored():
	case v.HasJSON:
		v.Attachment = hadJSON
	case !v.TakesJSON:
		v.Attachment = notOffered
	case v.Render.Fidelity == "" || !v.Render.Fidelity.AtLeast(j.Attach.MinFidelity):
		v.Attachment = belowMinFidelity
	default:
		v.Attachment, err = j.uploadJSON(ctx, v)
	}
	if err == nil || source.IsFatal(ctx, err) {
		return err
	}
	v.Attachment, v.Err = attachFailed, fmt.Errorf("attaching its JSON state: %w", err)
	return nil
}

func (j *Job) uploadJSON(ctx context.Context, v *source.Item) (source.Attachment, error) {
	document, err := j.Server.JSON(ctx, v.Workspace, v.StoredAs)
	if err != nil {
		return "", err
	}
	defer document.Close()

	// A URL takes one upload, so each try asks for another, and learns whether the last one arrived.
	client, sent := j.Attach.Client, false
	remote, err := platform.Retry(ctx, func() (platform.Version, error) {
		remote, err := client.Version(ctx, v.ID)
		if err != nil || remote.JSON.Offered() || !remote.JSONUpload.Offered() {
			return remote, err
		}
		sent = true
		return remote, client.Upload(ctx, remote.JSONUpload, platform.Content{Size: document.Size(), Open: document.Open})
	})
	switch {
	case err != nil:
		return "", err
	case !sent && remote.JSON.Offered():
		return hadJSON, nil
	case !sent:
		return notOffered, nil
	}

	// Some servers accept an upload and discard it.
	kept, err := retry.Poll(ctx, readBack, func() (bool, error) {
		return platform.Retry(ctx, func() (bool, error) {
			remote, err := client.Version(ctx, v.ID)
			if err != nil || !remote.JSON.Offered() {
				return false, err
			}
			digest, err := client.SHA256(ctx, remote.JSON, document.Size())
			if platform.IsRefused(err) && !platform.IsTransient(err) {
				return false, nil
			}
			return digest == document.SHA256(), err
		})
	})
	if err != nil {
		return "", err
	}
	if !kept {
		return notKept, nil
	}
	return attached, nil
}
