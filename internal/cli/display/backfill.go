package display

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/printable"
	"github.com/statemill/statemill/internal/pipeline/backfill"
	"github.com/statemill/statemill/pkg/events"
)

// shownFailures keeps a summary on one screen. --json has them all.
const shownFailures = 20

// BackfillSummary writes what became of the versions.
func BackfillSummary(w io.Writer, s backfill.Summary) {
	counts := s.Outcomes
	fmt.Fprintf(w, "%s: %d loaded, %d already present, %d skipped, %d failed", Count(s.Workspaces, "workspace"), counts.Loaded, counts.Present, counts.Skipped, counts.Failed)
	if counts.Remaining > 0 {
		fmt.Fprintf(w, ", %d remaining", counts.Remaining)
	}
	fmt.Fprintln(w)
	if s.Reloaded > 0 {
		fmt.Fprintf(w, "Deleted earlier, and loaded again: %d\n", s.Reloaded)
	}
	printCounts(w, "Skipped", s.Skipped)
	printCounts(w, "JSON state", s.Fidelity)
	if len(s.Attach) > 0 {
		s.Attach["attached"] += 0 // The count of attached versions is shown even if it is 0.
		printCounts(w, "On the platform", s.Attach)
	}
	if len(s.Missing) > 0 {
		fmt.Fprintln(w, "Missing schemas:")
		for _, m := range s.Missing {
			fmt.Fprintf(w, "  %s, for %s\n", printable.Escape(strings.TrimSpace(m.Provider+" "+m.Version)), Count(m.StateVersions, "version"))
		}
		fmt.Fprintln(w, "These versions are rendered again when a schema arrives;", api.SchemaAdvice+".")
	}
	BackfillFailures(w, s.Failures)
}

// printCounts prints the largest first.
func printCounts(w io.Writer, label string, counts map[string]int) {
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	for i, name := range names {
		names[i] = fmt.Sprintf("%d %s", counts[name], printable.Escape(strings.ReplaceAll(name, "_", " ")))
	}
	if len(names) > 0 {
		fmt.Fprintf(w, "%s: %s\n", label, strings.Join(names, ", "))
	}
}

// BackfillFailures writes the first few, if there are any.
func BackfillFailures(w io.Writer, failures []backfill.Failure) {
	if len(failures) > 0 {
		fmt.Fprintln(w, "Failures:")
	}
	for _, f := range failures[:min(len(failures), shownFailures)] {
		what := f.Source
		if f.Workspace != (events.Workspace{}) {
			what += " (" + f.Workspace.String() + ")"
		}
		fmt.Fprintf(w, "  %s\n", printable.Escape(what+": "+f.Message))
	}
	if more := len(failures) - shownFailures; more > 0 {
		fmt.Fprintf(w, "  and %d more, which a run with --json lists\n", more)
	}
}
