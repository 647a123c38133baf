package web

import (
	"maps"
	"strconv"
)

// pageSize is the rows of a table, or the changes, on one page.
const pageSize = 50

// pager links to the other pages of a listing. A link is empty if there is no such page.
type pager struct{ First, Next, FirstLabel, NextLabel string }

// newPager takes the value of `after` for the next page, or "" on the last.
func newPager(r Request, next, firstLabel, nextLabel string) pager {
	p := pager{FirstLabel: firstLabel, NextLabel: nextLabel}
	if r.Query.Get("after") != "" {
		p.First = r.with("after", "")
	}
	if next != "" {
		p.Next = r.with("after", next)
	}
	return p
}

// with returns a link to the first page of the same view, with one parameter set or, if the value is empty, removed.
func (r Request) with(name, value string) string {
	query := maps.Clone(r.Query)
	query.Del("after")
	query.Del(name)
	if value != "" {
		query.Set(name, value)
	}
	return "?" + query.Encode()
}

// skip is the parameter after, in a listing that is paged by counting its rows.
func (r Request) skip() int {
	n, _ := strconv.ParseUint(r.Query.Get("after"), 10, 30)
	return int(n)
}

// nextSkip gives the parameter after for the page that follows, or "" if total rows leave none for it.
func (r Request) nextSkip(size, total int) string {
	if r.skip()+size >= total {
		return ""
	}
	return strconv.Itoa(r.skip() + size)
}

// pageOf cuts the requested page from all the rows.
func pageOf[T any](r Request, size int, rows []T) (_ []T, next string) {
	return rows[min(r.skip(), len(rows)):min(r.skip()+size, len(rows))], r.nextSkip(size, len(rows))
}

// some is the start of a list, and the number of the rest.
type some[T any] struct {
	Items []T
	More  int
}

func first[T any](limit int, all []T) some[T] {
	return some[T]{Items: all[:min(limit, len(all))], More: max(len(all)-limit, 0)}
}
