package platform

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"

	tfe "github.com/hashicorp/go-tfe"
)

const pageSize = 100

// Page is one page of a listing. Pages are numbered from 1, and come in no stated order.
type Page[T any] struct {
	Items []T
	// Next is the following page's number, or 0.
	Next int
	// Total is how many items the whole listing had at that moment, or 0 if the platform did not say.
	Total int
}

func newPage[Resource, T any](number int, pagination *tfe.Pagination, resources []Resource, convert func(Resource) T) Page[T] {
	var page Page[T]
	for _, r := range resources {
		page.Items = append(page.Items, convert(r))
	}
	if pagination != nil {
		page.Total = pagination.TotalCount
		if pagination.NextPage > number {
			page.Next = pagination.NextPage
		}
	}
	return page
}

// VersionPage reads a page of a workspace's state versions.
func (c *Client) VersionPage(ctx context.Context, org, name string, number int) (page Page[Version], err error) {
	err = c.call(ctx, "list the state versions", func() error {
		list, err := c.api.StateVersions.List(ctx, &tfe.StateVersionListOptions{
			Organization: org, Workspace: name, ListOptions: tfe.ListOptions{PageNumber: number, PageSize: pageSize},
		})
		if err == nil {
			page = newPage(number, list.Pagination, list.Items, newVersion)
		}
		return err
	})
	return page, err
}

// WorkspacePage reads a page of an organisation's workspaces.
func (c *Client) WorkspacePage(ctx context.Context, org string, number int) (Page[Workspace], error) {
	return readPage(ctx, c, "list the workspaces", "organizations/"+url.PathEscape(org)+"/workspaces", number, func(r workspaceResource) Workspace {
		w := r.workspace()
		w.Org = cmp.Or(w.Org, org)
		return w
	})
}

// OrganizationPage reads a page of the names of the organisations that the token can see.
func (c *Client) OrganizationPage(ctx context.Context, number int) (Page[string], error) {
	return readPage(ctx, c, "list the organisations", "organizations", number, func(r struct{ ID string }) string { return r.ID })
}

func readPage[Resource, T any](ctx context.Context, c *Client, action, path string, number int, convert func(Resource) T) (Page[T], error) {
	var doc struct {
		Data []Resource
		Meta struct{ Pagination *tfe.Pagination }
	}
	path += fmt.Sprintf("?page[number]=%d&page[size]=%d", number, pageSize)
	if err := c.decode(ctx, action, http.MethodGet, path, nil, &doc); err != nil {
		return Page[T]{}, err
	}
	if doc.Data == nil {
		return Page[T]{}, newError(action, errNotAPI)
	}
	return newPage(number, doc.Meta.Pagination, doc.Data, convert), nil
}
