package backfill

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/pattern"
	"github.com/statemill/statemill/internal/platform"
	"github.com/statemill/statemill/pkg/events"
)

// maxPasses ends the listing of something that never stops changing.
const maxPasses = 3

// readAll returns each item of a listing once. Items that arrive or leave between two pages shift
// the others, so a listing that changed while it was read is read again. enough may end it early.
func readAll[T any](ctx context.Context, read func(number int) (platform.Page[T], error), id func(T) string, enough func([]T) bool) ([]T, error) {
	var all []T
	index := map[string]int{}
	for range maxPasses {
		steady, total := true, 0
		for number := 1; number > 0; {
			page, err := retry(ctx, func() (platform.Page[T], error) { return read(number) })
			if err != nil {
				return nil, err
			}
			for _, item := range page.Items {
				if _, seen := index[id(item)]; !seen {
					index[id(item)], all = len(all), append(all, item)
				}
				all[index[id(item)]] = item
			}
			if enough != nil && enough(all) {
				return all, nil
			}
			steady = steady && (number == 1 || page.Total == total)
			total, number = page.Total, page.Next
		}
		if steady && len(all) >= total {
			break
		}
	}
	return all, nil
}

// listVersions returns a workspace's versions, newest first. It may leave out those from before since.
func listVersions(ctx context.Context, client *platform.Client, ws events.Workspace, since time.Time) ([]platform.Version, error) {
	newestFirst := func(a, b platform.Version) int { return b.CreatedAt.Compare(a.CreatedAt) }
	versions, err := readAll(ctx,
		func(number int) (platform.Page[platform.Version], error) {
			return client.VersionPage(ctx, ws.Org, ws.Name, number)
		},
		func(v platform.Version) string { return v.ID },
		// No order is promised, so the rest is passed over only once the pages have shown theirs.
		func(seen []platform.Version) bool {
			last := len(seen) - 1
			return last > 0 && seen[last].CreatedAt.Before(since) && seen[0].CreatedAt.After(seen[last].CreatedAt) && slices.IsSortedFunc(seen, newestFirst)
		})
	slices.SortStableFunc(versions, func(a, b platform.Version) int { return cmp.Or(newestFirst(a, b), cmp.Compare(b.Serial, a.Serial)) })
	return versions, err
}

func isGlob(text string) bool { return strings.ContainsAny(text, `*?[\`) }

// listWorkspaces returns the platform's workspaces that match, by name. It lists only where the
// pattern has a wildcard.
func listWorkspaces(ctx context.Context, client *platform.Client, glob pattern.Pattern) ([]platform.Workspace, error) {
	org, name, slashed := strings.Cut(string(glob), "/")
	if slashed && !isGlob(string(glob)) {
		w, err := readWorkspace(ctx, client, events.Workspace{Org: org, Name: name})
		return []platform.Workspace{w}, err
	}
	orgs := []string{org}
	if isGlob(org) {
		all, err := readAll(ctx, func(number int) (platform.Page[string], error) { return client.OrganizationPage(ctx, number) }, strings.ToLower, nil)
		if err != nil {
			return nil, err
		}
		orgs = slices.DeleteFunc(all, func(found string) bool { return !pattern.Pattern(org).Match(events.Workspace{Org: found}) })
	}
	var matched []platform.Workspace
	for _, org := range orgs {
		all, err := readAll(ctx,
			func(number int) (platform.Page[platform.Workspace], error) {
				return client.WorkspacePage(ctx, org, number)
			},
			func(w platform.Workspace) string { return w.ID }, nil)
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

func readWorkspace(ctx context.Context, client *platform.Client, ws events.Workspace) (platform.Workspace, error) {
	return retry(ctx, func() (platform.Workspace, error) { return client.Workspace(ctx, ws.Org, ws.Name) })
}

func readVersion(ctx context.Context, client *platform.Client, id string) (platform.Version, error) {
	return retry(ctx, func() (platform.Version, error) { return client.Version(ctx, id) })
}
