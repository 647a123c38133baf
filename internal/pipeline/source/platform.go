package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/pipeline/ingest"
	"github.com/statemill/statemill/internal/terraform/platform"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

// noSizeLimit leaves the limit on a state's size to the server.
const noSizeLimit = math.MaxInt64 - 1

// Platform is the state versions of the platform's workspaces.
type Platform struct {
	Client     *platform.Client
	Workspaces pattern.Pattern
	// Store takes the schemas that runs have.
	Store   Store
	Workers int
	Notef   Notef
}

// List implements Source.
func (p Platform) List(ctx context.Context) ([]*Item, error) {
	workspaces, err := p.Matches(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s on %s: %w", p.Workspaces, p.Client.Host(), err)
	}
	if len(workspaces) == 0 {
		return nil, fmt.Errorf("%s has no workspace that matches %s and that TFE_TOKEN can see", p.Client.Host(), p.Workspaces)
	}
	runs := &runSchemas{Platform: p}
	return iters.Collect(parallel.FlatMap(ctx, p.Workers, iters.Of(workspaces, nil), func(ctx context.Context, w Match) ([]*Item, error) {
		items, err := listItems(ctx, runs, w, time.Time{})
		if err == nil || IsFatal(ctx, err) {
			return items, err
		}
		unread := &Item{}
		unread.Source = api.Source{Kind: api.FromPlatform, ID: w.Org + "/" + w.Name}
		return []*Item{unread.Finish(err)}, nil
	}))
}

// ListSince returns one workspace's current version and those created from since on, newest first.
func (p Platform) ListSince(ctx context.Context, w Match, since time.Time) ([]*Item, error) {
	return listItems(ctx, &runSchemas{Platform: p}, w, since)
}

func listItems(ctx context.Context, runs *runSchemas, w Match, since time.Time) ([]*Item, error) {
	ws, err := events.ParseWorkspace(w.Local.String())
	if err != nil {
		return nil, err
	}
	versions, err := runs.Client.Versions(ctx, w.Org, w.Name, since)
	if err != nil {
		return nil, err
	}
	var items []*Item
	ofWorkspace := runs.in(w.Workspace)
	// Not every server names a workspace's current version.
	if newest := slices.IndexFunc(versions, platform.Version.HadState); w.CurrentID == "" && newest >= 0 {
		w.CurrentID = versions[newest].ID
	}
	for _, v := range versions {
		if v.CreatedAt.Before(since) && v.ID != w.CurrentID {
			continue
		}
		it := &Item{
			PastVersion: api.PastVersion{Workspace: ws, ID: v.ID, Time: v.CreatedAt, Source: api.Source{Kind: api.FromPlatform, ID: v.ID}, RunID: v.RunID, Who: v.CreatedBy, Labels: commitLabels(v)},
			open:        func(ctx context.Context) (io.ReadCloser, error) { return openVersion(ctx, runs.Client, v) },
			HasJSON:     v.JSON.Offered(), TakesJSON: v.JSONUpload.Offered(),
		}
		if v.RunID != "" {
			it.findPins = func(ctx context.Context) (schemacache.Pins, error) { return ofWorkspace.pins(ctx, v.RunID) }
		}
		if err := checkDownloadable(v); err != nil {
			it.Finish(err)
		}
		items = append(items, it)
	}
	return items, nil
}

// commitLabels leaves out what no label may hold, since that is no reason to refuse a state.
func commitLabels(v platform.Version) map[string]string {
	labels := map[string]string{"commit": v.Commit, "commit_url": v.CommitURL}
	maps.DeleteFunc(labels, func(key, value string) bool {
		return value == "" || ingest.CheckLabels(map[string]string{key: value}) != nil
	})
	return labels
}

func checkDownloadable(v platform.Version) error {
	switch {
	case v.Status.Deleted():
		return skip(skipDeleted)
	case v.Status == platform.Pending, v.Status == platform.Discarded:
		return skip(v.Status)
	case !v.Raw.Offered():
		return errors.New("the platform offers no download of it; TFE_TOKEN needs the permission to read state versions")
	}
	return nil
}

// openVersion asks again about a version whose download is refused: since it was listed, it may
// have been deleted, or its URL may have expired.
func openVersion(ctx context.Context, client *platform.Client, v platform.Version) (io.ReadCloser, error) {
	body, err := client.Download(ctx, v.Raw, noSizeLimit)
	if !platform.IsRefused(err) || platform.IsTransient(err) {
		return body, err
	}
	v, err = client.Version(ctx, v.ID)
	if platform.Status(err) == http.StatusNotFound {
		return nil, skip(skipDeleted)
	}
	if err == nil {
		err = checkDownloadable(v)
	}
	if err != nil {
		return nil, err
	}
	return client.Download(ctx, v.Raw, noSizeLimit)
}
