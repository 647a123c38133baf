package platform

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	tfe "github.com/hashicorp/go-tfe"
)

const (
	pageSize = 100
	// maxPasses ends the listing of something that never stops changing.
	maxPasses = 3
)

// pageReader reads the page with a number. Pages are numbered from 1, and come in no stated order.
type pageReader[T any] func(number int) ([]T, *tfe.Pagination, error)

// readAll returns each item of a listing once. Items that arrive or leave between two pages shift
// the others, so a listing that changed while it was read is read again. enough may end it early.
func readAll[T any](ctx context.Context, read pageReader[T], id func(T) string, enough func([]T) bool) ([]T, error) {
	var all []T
	index := map[string]int{}
	for range maxPasses {
		unchanged, total := true, 0
		for number := 1; ; {
			var page *tfe.Pagination
			items, err := Retry(ctx, func() (items []T, err error) {
				items, page, err = read(number)
				return items, err
			})
			if err != nil {
				return nil, err
			}
			for _, item := range items {
				if _, seen := index[id(item)]; !seen {
					index[id(item)], all = len(all), append(all, item)
				}
				all[index[id(item)]] = item
			}
			if enough != nil && enough(all) {
				return all, nil
			}
			page = cmp.Or(page, &tfe.Pagination{})
			unchanged = unchanged && (number == 1 || page.TotalCount == total)
			total = page.TotalCount
			if page.NextPage <= number {
				break
			}
			number = page.NextPage
		}
		if unchanged && len(all) >= total {
			break
		}
	}
	return all, nil
}

// Versions returns a workspace's state versions, newest first. It may leave out those from before since.
func (c *Client) Versions(ctx context.Context, org, name string, since time.Time) ([]Version, error) {
	filter := url.Values{"filter[organization][name]": {org}, "filter[workspace][name]": {name}}
	read := resourcePages(ctx, c, "list the state versions", "state-versions", filter, versionResource.version)
	newestFirst := func(a, b Version) int { return b.CreatedAt.Compare(a.CreatedAt) }
	// No order is promised, so later pages are left out only if the pages so far were newest first.
	reachedSince := func(seen []Version) bool {
		last := len(seen) - 1
		return last > 0 && seen[last].CreatedAt.Before(since) && seen[0].CreatedAt.After(seen[last].CreatedAt) && slices.IsSortedFunc(seen, newestFirst)
	}
	versions, err := readAll(ctx, read, func(v Version) string { return v.ID }, reachedSince)
	slices.SortStableFunc(versions, func(a, b Version) int { return cmp.Or(newestFirst(a, b), cmp.Compare(b.Serial, a.Serial)) })
	return versions, err
}

// Workspaces returns an organisation's workspaces.
func (c *Client) Workspaces(ctx context.Context, org string) ([]Workspace, error) {
	read := resourcePages(ctx, c, "list the workspaces", "organizations/"+url.PathEscape(org)+"/workspaces", nil, func(r workspaceResource) Workspace {
		w := r.workspace()
		w.Org = cmp.Or(w.Org, org)
		return w
	})
	return readAll(ctx, read, func(w Workspace) string { return w.ID }, nil)
}

// Organizations returns the names of the organisations that the token can see.
func (c *Client) Organizations(ctx context.Context) ([]string, error) {
	read := resourcePages(ctx, c, "list the organisations", "organizations", nil, func(r struct{ ID string }) string { return r.ID })
	return readAll(ctx, read, strings.ToLower, nil)
}

// resourcePages reads the pages of a listing that is decoded here, and not by go-tfe.
func resourcePages[Resource, T any](ctx context.Context, c *Client, action, path string, filter url.Values, convert func(Resource) T) pageReader[T] {
	return func(number int) (items []T, _ *tfe.Pagination, err error) {
		var doc struct {
			Data []Resource
			Meta struct{ Pagination *tfe.Pagination }
		}
		query := url.Values{"page[number]": {strconv.Itoa(number)}, "page[size]": {strconv.Itoa(pageSize)}}
		maps.Copy(query, filter)
		err = c.decode(ctx, action, http.MethodGet, path+"?"+query.Encode(), nil, &doc)
		if err == nil && doc.Data == nil {
			err = newError(action, errNotAPI)
		}
		for _, resource := range doc.Data {
			items = append(items, convert(resource))
		}
		return items, doc.Meta.Pagination, err
	}
}
