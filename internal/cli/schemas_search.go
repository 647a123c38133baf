package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/cli/command"
	"github.com/statemill/statemill/internal/schemafetch"
	"github.com/statemill/statemill/internal/schemafetch/registry"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

// fetchFor fails unless every instance in the state ends up with a schema that fits.
func fetchFor(ctx context.Context, a *schemafetch.Acquirer, store schemaStore, path string, console *command.Console) error {
	state, err := readInput(console, path)
	if err != nil {
		return err
	}
	measure := func(ctx context.Context, only schemacache.Pins) ([]schemacache.Fit, error) {
		return store.Fits(ctx, state, only)
	}
	fits, err := measure(ctx, nil)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if len(fits) == 0 {
		console.Notef("the state has no resources, so it needs no schema")
	}
	return attemptAll(ctx, console, fits, func(fit schemacache.Fit) error {
		wanted := schemafetch.Release{Provider: fit.Provider, Version: a.Lock.Pins[fit.Provider]}
		out, err := a.Improve(ctx, wanted, measure, func(schemacache.Fit) bool { return true })
		switch {
		case outOfReach(err) && fit.Unfit == 0:
			console.Notef("%v", err)
			out.Fit = fit
		case err != nil:
			return err
		case out.Unfit > 0:
			return errors.New(describeOutcome(out))
		}
		fmt.Fprintln(console.Out, describeOutcome(out))
		return nil
	})
}

// outOfReach tells a provider that no retry will get from a fault.
func outOfReach(err error) bool {
	return errors.Is(err, schemafetch.ErrNotAllowed) || errors.Is(err, registry.ErrNotPublished)
}

func describeOutcome(out schemafetch.Outcome) string {
	instances := counted(out.Instances, "instance")
	var text string
	switch {
	case out.Unfit > 0:
		text = fmt.Sprintf("found no version that fits %d of %s", out.Unfit, instances)
	case out.Version == "":
		text = "the cache fits " + instances
	default:
		text = fmt.Sprintf("version %s fits %s", out.Version, instances)
	}
	if out.Unfit == 0 && out.AddedNulls > 0 {
		text += ", adding " + counted(out.AddedNulls, "null")
	}
	text = fmt.Sprintf("%s: %s (%s)", out.Provider, text, counted(out.Downloads, "download"))
	switch {
	case out.CutShort:
		text += ". That is the limit for one search; run it again to go on"
	case out.Unfit > 0:
		text += ". If the state came from a build of your own, add that with `statemill schemas add DIR`"
	}
	return text
}

// fetchMissing fails only for a fault. What cannot be had is told once, and is no reason to wake anyone.
func fetchMissing(ctx context.Context, a *schemafetch.Acquirer, client *api.Client, console *command.Console) error {
	// The whole list comes first, because the server changes it as schemas arrive.
	var wants []catalog.Want
	for w, err := range client.Wants(ctx) {
		if err != nil {
			return err
		}
		wants = append(wants, w)
	}
	if len(wants) == 0 {
		console.Notef("no stored version lacks a schema")
	}
	// Pinned versions go first: they are certain, and may spare the others a search.
	slices.SortStableFunc(wants, func(a, b catalog.Want) int { return strings.Compare(b.Version, a.Version) })

	// Versions of one workspace that fall short in the same way are taken to have the same writer.
	type shortfall struct {
		workspace    events.Workspace
		provider     string
		unfit, nulls int
	}
	searched, abandoned := map[shortfall]bool{}, map[schemafetch.Release]bool{}
	return attemptAll(ctx, console, wants, func(w catalog.Want) error {
		wanted := schemafetch.Release{Provider: w.Provider, Version: w.Version}
		if abandoned[wanted] {
			return nil
		}
		first := func(fit schemacache.Fit) bool {
			return !searched[shortfall{w.Workspace, w.Provider, fit.Unfit, fit.AddedNulls}]
		}
		out, err := a.Improve(ctx, wanted, func(ctx context.Context, only schemacache.Pins) ([]schemacache.Fit, error) {
			return client.VersionFits(ctx, w.Workspace, w.VersionID, only)
		}, first)
		if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Status == http.StatusNotFound {
			return nil // The version was deleted meanwhile.
		}
		abandoned[wanted] = err != nil
		switch {
		case outOfReach(err):
			console.Notef("%v", err)
			return nil
		case err != nil:
			return err
		case out.Unfit > 0 && first(out.Fit):
			console.Notef("%s@%s: %s", w.Workspace, w.VersionID, describeOutcome(out))
		case out.Downloads > 0:
			fmt.Fprintf(console.Out, "%s@%s: %s\n", w.Workspace, w.VersionID, describeOutcome(out))
		}
		searched[shortfall{w.Workspace, w.Provider, out.Unfit, out.AddedNulls}] = true
		return nil
	})
}
