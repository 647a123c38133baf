package loader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// The sources of a stored version's pins.
const fromVersion, fromWorkspace = "version", "workspace"

// render is the cache's Render, with a report that also says where each pin came from.
func (l *Loader) render(ctx context.Context, w io.Writer, v record.Version, raw []byte, opts schemacache.RenderOptions) (*jsonstate.Report, error) {
	opts.Pins, opts.UnsurePins = v.Pins, UnsurePins(v)
	report, err := l.schemas.Render(ctx, w, raw, opts)
	if opts.UnsurePins != nil && catalog.IsSchemaDamage(err) {
		// The pinned versions may be whole, and verify reports the other. Nothing has been written yet.
		opts.UnsurePins = nil
		report, err = l.schemas.Render(ctx, w, raw, opts)
	}
	for n := 0; err == nil && n < len(report.Providers); n++ {
		p := &report.Providers[n]
		if describePin(v, p); p.PinSource == fromWorkspace && p.Fidelity == jsonstate.Exact && p.AddedNulls > 0 {
			err = l.warnIfOutdated(ctx, raw, v, p)
		}
	}
	return report, err
}

func describePin(v record.Version, p *jsonstate.ProviderReport) {
	var set time.Time
	if p.PinSource, set = PinOrigin(v, p.Provider); !set.IsZero() {
		p.PinTime = set.UTC().Format(time.RFC3339)
	}
}

// PinOrigin says where and when a provider's pin was set. It says nothing where a record from the first release leaves it open.
func PinOrigin(v record.Version, provider string) (source string, set time.Time) {
	switch origin := v.PinOrigin; {
	case v.Pins[provider] == "":
	case origin != nil && !slices.Contains(origin.Sent, provider):
		return fromWorkspace, origin.WorkspaceTime
	case v.Source.Kind == record.FromBackend:
		return fromWorkspace, time.Time{}
	case origin != nil, v.Source.Kind != record.FromEvent && v.Source.Kind != record.FromAdopt:
		return fromVersion, v.Time
	}
	return "", time.Time{}
}

// UnsurePins lists the providers whose pins did not come with a version, and so may be older than an upgrade,
// and those that are pinned to a run's schemas, which name no release.
func UnsurePins(v record.Version) (providers []string) {
	for provider, version := range v.Pins {
		if source, _ := PinOrigin(v, provider); source != fromVersion || strings.HasPrefix(version, schemacache.UnversionedPrefix) {
			providers = append(providers, provider)
		}
	}
	return providers
}

// warnIfOutdated looks for a cached version that adds fewer nulls than a workspace's pin. An older
// provider often accepts what a newer one wrote, so the pin still counts as exact after an upgrade.
func (l *Loader) warnIfOutdated(ctx context.Context, raw []byte, v record.Version, p *jsonstate.ProviderReport) error {
	others := maps.Clone(v.Pins)
	delete(others, p.Provider)
	// With no pin the result cannot be exact, so no document is written.
	unpinned, err := l.schemas.Render(ctx, io.Discard, raw, schemacache.RenderOptions{Pins: others, MinFidelity: jsonstate.Exact})
	if errors.As(err, new(*schemacache.DamageError)) {
		return nil // The pinned version is whole, and verify reports the other.
	}
	if err != nil && !errors.Is(err, jsonstate.ErrFidelity) {
		return err
	}
	for _, best := range unpinned.Providers {
		if best.Provider == p.Provider && best.Unfit == 0 && best.AddedNulls < p.AddedNulls {
			p.Warning = fmt.Sprintf("the workspace pins %s to %s, which adds more nulls (%d) than version %s would (%d). "+
				"If the provider was upgraded, run `statemill schemas sync %s` in the project's folder",
				p.Provider, p.Pinned, p.AddedNulls, best.Schemas[0].Version, best.AddedNulls, v.Workspace)
		}
	}
	return nil
}
