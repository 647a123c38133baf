package display

import (
	"fmt"

	"github.com/statemill/statemill/internal/terraform/schemafetch"
	"github.com/statemill/statemill/pkg/schemacache"
)

// Cached says whether a provider version was new to the cache.
func Cached(e schemacache.Entry) string {
	outcome := "already cached"
	if e.Changed {
		outcome = "cached"
	}
	return fmt.Sprintf("%s %s: %s (%s)", e.Provider, e.Version, outcome, Count(e.Types, "type"))
}

// Search says how well the cache fits a provider of a state, after a search for its version.
func Search(out schemafetch.Outcome) string {
	instances := Count(out.Instances, "instance")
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
		text += ", adding " + Count(out.AddedNulls, "null")
	}
	text = fmt.Sprintf("%s: %s (%s)", out.Provider, text, Count(out.Downloads, "download"))
	switch {
	case out.CutShort:
		text += ". That is the limit for one search; run it again to go on"
	case out.Unfit > 0:
		text += ". If the state came from a build of your own, add that with `statemill schemas add DIR`"
	}
	return text
}
