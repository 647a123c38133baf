// Package backfill loads a source's past versions into a server, and reports what became of them.
package backfill

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/pipeline/source"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

// Progress shows how far a job has got. Advance and Notef may be called from any goroutine.
type Progress interface {
	// During runs work, which calls Advance up to total times.
	During(doing string, total int, work func() error) error
	Advance()
	Notef(format string, args ...any)
}

// Job is one run of a backfill.
type Job struct {
	Server   *client.Retrying
	Progress Progress
	Workers  int
	// Wait makes Run return only once every version is rendered. Attach, if set, implies it.
	Wait   bool
	Attach *Attacher
	// SkipDeleted, Notify and Pins are those of source.Importer.
	SkipDeleted bool
	Notify      bool
	Pins        schemacache.Pins
}

// version is an item, and what the server and the platform made of it.
type version struct {
	*source.Item
	render     api.Render
	attachment attachment
}

func (j *Job) importer() *source.Importer {
	return &source.Importer{Store: j.Server, Workers: j.Workers, SkipDeleted: j.SkipDeleted, Notify: j.Notify, Pins: j.Pins, Done: func(*source.Item) { j.Progress.Advance() }}
}

// Plan lists a source, and marks the items that the server has. It downloads no state.
func (j *Job) Plan(ctx context.Context, from source.Source) ([]*source.Item, error) {
	j.Progress.Notef("listing the source")
	items, err := from.List(ctx)
	if err != nil {
		return nil, err
	}
	return items, j.importer().MarkPresent(ctx, items)
}

// Run loads a plan's remaining items. The summary is valid even with an error, which says why the job stopped early.
func (j *Job) Run(ctx context.Context, items []*source.Item) (Summary, error) {
	all := versionsOf(items)
	err := j.Progress.During("loading", len(source.Select(items, source.Remaining)), func() error { return j.importer().Load(ctx, items) })
	if err == nil {
		err = parallel.ForEach(ctx, j.Workers, source.ByWorkspace(items), j.reportDeletedKey)
	}
	stored := slices.DeleteFunc(slices.Clone(all), func(v *version) bool { return !v.Stored() })
	if err == nil && (j.Wait || j.Attach != nil) {
		err = j.awaitRenders(ctx, stored)
	} else if err == nil {
		err = j.readRenders(ctx, stored)
	}
	if err == nil && j.Attach != nil {
		j.Progress.Notef("attaching JSON state")
		err = parallel.ForEach(ctx, j.Workers, stored, j.attach)
	}
	return summarize(all), err
}

// reportDeletedKey tells the server whether the bucket still has the key of a workspace's newest version.
func (j *Job) reportDeletedKey(ctx context.Context, newestFirst []*source.Item) error {
	at := slices.IndexFunc(newestFirst, (*source.Item).Stored)
	if at < 0 || newestFirst[at].Object == nil {
		return nil
	}
	key := newestFirst[at].Object.Key
	exists := slices.ContainsFunc(newestFirst, func(it *source.Item) bool { return it.Object.Key == key && it.Object.Current })
	err := j.Server.SetSourceKey(ctx, newestFirst[at].Workspace, api.SourceKey{Key: key, Deleted: !exists})
	if err != nil && !source.IsFatal(ctx, err) {
		newestFirst[at].Err, err = fmt.Errorf("recording whether its key was deleted: %w", err), nil
	}
	return err
}

func versionsOf(items []*source.Item) []*version {
	versions := make([]*version, len(items))
	for i, it := range items {
		versions[i] = &version{Item: it}
	}
	return versions
}

// readRenders finds out how the stored versions have been rendered so far.
func (j *Job) readRenders(ctx context.Context, stored []*version) error {
	groups := map[events.Workspace][]*version{}
	for _, v := range stored {
		groups[v.Workspace] = append(groups[v.Workspace], v)
	}
	return parallel.ForEach(ctx, j.Workers, slices.Collect(maps.Keys(groups)), func(ctx context.Context, ws events.Workspace) error {
		described, err := iters.Collect(j.Server.Versions(ctx, ws))
		renders := map[string]api.Render{}
		for _, v := range described {
			renders[v.ID] = v.Render
		}
		for _, v := range groups[ws] {
			v.render = renders[v.StoredAs]
		}
		return err
	})
}

// awaitRenders takes little from the renderers. They work in about the order of loading, so it first
// waits for every hundredth version, and only then asks about them all.
func (j *Job) awaitRenders(ctx context.Context, stored []*version) error {
	loaded := slices.DeleteFunc(slices.Clone(stored), func(v *version) bool { return v.Outcome != source.Loaded })
	return j.Progress.During("rendering", len(loaded), func() error {
		for part := range slices.Chunk(loaded, 100) {
			if err := j.awaitRender(ctx, part[len(part)-1]); err != nil {
				return err
			}
			for range part {
				j.Progress.Advance()
			}
		}
		if err := j.readRenders(ctx, stored); err != nil {
			return err
		}
		pending := slices.DeleteFunc(slices.Clone(stored), func(v *version) bool { return !v.render.Pending() || !v.Stored() })
		return parallel.ForEach(ctx, j.Workers, pending, j.awaitRender)
	})
}

func (j *Job) awaitRender(ctx context.Context, v *version) (err error) {
	v.render, err = j.Server.AwaitRender(ctx, v.Workspace, v.StoredAs)
	if errors.Is(err, client.ErrNotQueued) {
		v.Finish(err)
		return nil
	}
	return err
}
