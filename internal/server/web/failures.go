package web

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/pkg/events"
)

type failures struct {
	Rows  []*failure
	Count int
	// Cut is set if there were too many to read in time, so that Count is of those that were read.
	Cut   bool
	Pager pager
}

type failure struct {
	api.Failure
	// Serial is nil unless the version is stored. Path is empty unless the workspace has a page.
	Serial *uint64
	Path   string
}

// failures has to read them all to put the newest first, since they are stored by ID.
func (s *Site) failures(ctx context.Context, r Request) (data failures, _ error) {
	limited, cancel := context.WithTimeout(ctx, partTimeout/2)
	defer cancel()
	var all []*failure
	for f, err := range s.Reader.Failures(limited, r.Scope, "") {
		if data.Cut = err != nil && limited.Err() != nil && len(all) > 0; data.Cut {
			break
		}
		if err != nil {
			return data, err
		}
		all = append(all, &failure{Failure: f})
	}
	slices.SortFunc(all, func(a, b *failure) int { return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(a.ID, b.ID)) })
	rows, next := pageOf(r, pageSize, all)
	data.Rows, data.Count, data.Pager = rows, len(all), newPager(r, next, "Newest", "Older failures")
	const width = 16
	return data, parallel.ForEach(ctx, width, rows, s.locate)
}

// locate finds the page that a failure leads to. An event can fail before its workspace has anything.
func (s *Site) locate(ctx context.Context, f *failure) error {
	if f.Workspace == (events.Workspace{}) {
		return nil
	}
	if f.VersionID != "" {
		v, err := s.Reader.Version(ctx, f.Workspace, f.VersionID)
		if err == nil {
			f.Serial, f.Path = &v.Serial, contentsPath(f.Workspace, v.ID)
			return nil
		}
		if catalog.UnlessDamage(err) != nil && api.StatusOf(err) != http.StatusNotFound {
			return err
		}
	}
	if err := s.requireLedger(); err != nil {
		return err
	}
	ws, err := s.Reader.Workspace(ctx, f.Workspace)
	if ws.Exists() {
		f.Path = versionsPath(f.Workspace)
	}
	return catalog.UnlessDamage(err)
}
