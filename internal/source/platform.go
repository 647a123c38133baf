package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/iters"
	"github.com/statemill/statemill/internal/parallel"
	"github.com/statemill/statemill/internal/pattern"
	"github.com/statemill/statemill/internal/platform"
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
	workspaces, err := MatchingWorkspaces(ctx, p.Client, p.Workspaces)
	if err != nil {
		return nil, fmt.Errorf("%s on %s: %w", p.Workspaces, p.Client.Host(), err)
	}
	if len(workspaces) == 0 {
		return nil, fmt.Errorf("%s has no workspace that matches %s and that TFE_TOKEN can see", p.Client.Host(), p.Workspaces)
	}
	runs := newRuns(p.Client, p.Store, p.Notef)
	return iters.Collect(parallel.FlatMap(ctx, p.Workers, iters.Of(workspaces, nil), func(ctx context.Context, w platform.Workspace) ([]*Item, error) {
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
func (p Platform) ListSince(ctx context.Context, w platform.Workspace, since time.Time) ([]*Item, error) {
	return listItems(ctx, newRuns(p.Client, p.Store, p.Notef), w, since)
}

func listItems(ctx context.Context, runs *runSchemas, w platform.Workspace, since time.Time) ([]*Item, error) {
	ws, err := events.ParseWorkspace(w.Org + "/" + w.Name)
	if err != nil {
		return nil, err
	}
	versions, err := runs.client.Versions(ctx, ws.Org, ws.Name, since)
	if err != nil {
		return nil, err
	}
	var items []*Item
	ofWorkspace := runs.in(w)
	for _, v := range versions {
		if v.CreatedAt.Before(since) && v.ID != w.CurrentID {
			continue
		}
		it := &Item{
			PastVersion: api.PastVersion{Workspace: ws, ID: v.ID, Time: v.CreatedAt, Source: api.Source{Kind: api.FromPlatform, ID: v.ID}, RunID: v.RunID},
			open:        func(ctx context.Context) (io.ReadCloser, error) { return openVersion(ctx, runs.client, v) },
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

func isGlob(text string) bool { return strings.ContainsAny(text, `*?[\`) }

// MatchingWorkspaces returns the platform's workspaces that match, by name. It lists only where the
// pattern has a wildcard.
func MatchingWorkspaces(ctx context.Context, client *platform.Client, glob pattern.Pattern) (matched []platform.Workspace, err error) {
	org, name, slashed := strings.Cut(string(glob), "/")
	if slashed && !isGlob(string(glob)) {
		w, err := platform.Retry(ctx, func() (platform.Workspace, error) { return client.Workspace(ctx, org, name) })
		return []platform.Workspace{w}, err
	}
	orgs := []string{org}
	if isGlob(org) {
		if orgs, err = client.Organizations(ctx); err != nil {
			return nil, err
		}
		orgs = slices.DeleteFunc(orgs, func(found string) bool { return !pattern.Pattern(org).Match(events.Workspace{Org: found}) })
	}
	for _, org := range orgs {
		all, err := client.Workspaces(ctx, org)
		if err != nil {
			return nil, err
		}
		matched = append(matched, slices.DeleteFunc(all, func(w platform.Workspace) bool { return !glob.Match(events.Workspace{Org: org, Name: w.Name}) })...)
	}
	slices.SortFunc(matched, func(a, b platform.Workspace) int {
		return cmp.Or(cmp.Compare(a.Org, b.Org), cmp.Compare(a.Name, b.Name))
	})
	return matched, nil
}
