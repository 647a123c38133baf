package display

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/printable"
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

// shownSchemas is how many missing schemas one line names.
const shownSchemas = 5

// Fetching says which missing schemas are being fetched and, once for each reason, why the others are not.
func Fetching(missing []api.MissingSchema) (lines []string) {
	var reasons []string
	names := map[string][]string{}
	for _, m := range missing {
		reason := cmp.Or(m.Message, map[api.FetchState]string{
			api.FetchRunning: "being fetched", api.FetchQueued: "waiting to be fetched", "": "`statemill serve` fetches it, and so does `statemill schemas fetch --missing`",
		}[m.Fetch])
		if names[reason] == nil {
			reasons = append(reasons, reason)
		}
		names[reason] = append(names[reason], joinWords(" ", m.Provider, m.Version))
	}
	for _, reason := range reasons {
		named := strings.Join(names[reason][:min(len(names[reason]), shownSchemas)], ", ")
		if more := len(names[reason]) - shownSchemas; more > 0 {
			named += fmt.Sprintf(" and %d more", more)
		}
		lines = append(lines, printable.Escape("Missing schema of "+named+": "+strings.TrimPrefix(reason, named+": ")))
	}
	return lines
}
