package inspect

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/query/loader"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// Provider says which releases of a provider may have written a version.
type Provider struct {
	jsonstate.Origin
	// PinSource and PinTime are as in a report.
	PinSource string    `json:"pin_source,omitempty"`
	PinTime   time.Time `json:"pin_time,omitzero"`
}

// Providers describes those of a version, sorted by address.
func Providers(ctx context.Context, v record.Version, state *jsonstate.State) ([]Provider, error) {
	origins, err := state.Origins(ctx, loader.UnsurePins(v))
	providers := make([]Provider, len(origins))
	for n, origin := range origins {
		providers[n].Origin = origin
		providers[n].PinSource, providers[n].PinTime = loader.PinOrigin(v, origin.Provider)
	}
	return providers, err
}

// Fits lists each version that may have written the state once, on whichever registry, the likeliest first.
func (p Provider) Fits() []string {
	fits := []string{}
	if p.Version != "" && p.Chosen != "nearest" {
		fits = append(fits, p.Version)
	}
	for _, name := range p.AlsoFit {
		if version := name[strings.LastIndexByte(name, '@')+1:]; !slices.Contains(fits, version) {
			fits = append(fits, version)
		}
	}
	return fits
}

// CommonAddress returns the address under which a provider is listed. For one from OpenTofu's registry, that is its twin's on Terraform's.
func CommonAddress(provider string) string {
	if rest, found := strings.CutPrefix(provider, "registry.opentofu.org/"); found {
		return "registry.terraform.io/" + rest
	}
	return provider
}
