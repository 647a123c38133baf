package register

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/statemill/statemill/internal/api"
)

// maxPinned keeps the register small. A release that drops out is fetched when a version wants it.
const maxPinned = 1000

// wanted is written to wake the fetcher of schemas, which looks at its revision.
type wanted struct {
	Pinned []api.Release `json:"pinned,omitempty"`
}

type fetchReport struct {
	Report api.FetchReport `json:"report"`
	Time   time.Time       `json:"time"`
}

// WakeFetcher says that a version wants a schema, or that a workspace was pinned to some releases.
func (rs *Registers) WakeFetcher(ctx context.Context, pinned ...api.Release) error {
	return New[wanted](rs, "wanted").Update(ctx, func(w *wanted) {
		all := slices.Concat(pinned, slices.DeleteFunc(w.Pinned, func(r api.Release) bool { return slices.Contains(pinned, r) }))
		w.Pinned = all[:min(len(all), maxPinned)]
	})
}

// ReportFetching stores what the fetcher says of itself.
func (rs *Registers) ReportFetching(ctx context.Context, report api.FetchReport) error {
	return New[fetchReport](rs, "fetching").Update(ctx, func(r *fetchReport) { *r = fetchReport{report, time.Now().UTC()} })
}

// Fetcher returns what WakeFetcher and ReportFetching have stored.
func (rs *Registers) Fetcher(ctx context.Context) (api.Fetcher, error) {
	r, _, errReport := New[fetchReport](rs, "fetching").Get(ctx)
	w, revision, errWanted := New[wanted](rs, "wanted").Get(ctx)
	return api.Fetcher{Wanted: uint64(revision), Pinned: w.Pinned, Report: r.Report, Reported: r.Time}, cmp.Or(errReport, errWanted)
}
