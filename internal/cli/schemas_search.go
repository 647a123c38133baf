package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/terraform/schemafetch"
	"github.com/statemill/statemill/pkg/schemacache"
)

// fetchFor fails unless every instance in the state ends up with a schema that fits.
func fetchFor(ctx context.Context, f *schemafetch.Fetcher, store schemaStore, path string, console *command.Console) error {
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
	return attemptAll(ctx, console, slices.Values(fits), func(fit schemacache.Fit) error {
		out, err := f.FetchFor(ctx, fit, measure)
		if err != nil {
			return err
		}
		if out.Unfit > 0 {
			return errors.New(display.Search(out))
		}
		fmt.Fprintln(console.Out, display.Search(out))
		return nil
	})
}

// fetchMissing succeeds even if no schema fits a state, so that a cron job fails only on a real error.
func fetchMissing(ctx context.Context, f *schemafetch.Fetcher, client *client.Client, console *command.Console) error {
	// The whole list is read first, because the server changes it as schemas arrive.
	var wants []schemafetch.Want
	for w, err := range client.Wants(ctx) {
		if err != nil {
			return err
		}
		measure := func(ctx context.Context, only schemacache.Pins) ([]schemacache.Fit, error) {
			fits, err := client.VersionFits(ctx, w.Workspace, w.VersionID, only)
			if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Status == http.StatusNotFound {
				return nil, schemafetch.ErrStateDeleted
			}
			return fits, err
		}
		release := schemafetch.Release{Provider: w.Provider, Version: w.Version}
		wants = append(wants, schemafetch.Want{Release: release, Workspace: w.Workspace, VersionID: w.VersionID, Measure: measure})
	}
	if len(wants) == 0 {
		console.Notef("no stored version lacks a schema")
	}
	return attemptAll(ctx, console, f.FetchMissing(ctx, wants), func(r schemafetch.Result) error {
		if r.Unfit > 0 && !r.Repeated {
			console.Notef("%s@%s: %s", r.Workspace, r.VersionID, display.Search(r.Outcome))
		} else if r.Downloads > 0 {
			fmt.Fprintf(console.Out, "%s@%s: %s\n", r.Workspace, r.VersionID, display.Search(r.Outcome))
		}
		return r.Err
	})
}
