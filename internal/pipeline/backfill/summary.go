package backfill

import (
	"cmp"
	"maps"
	"slices"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/pipeline/source"
	"github.com/statemill/statemill/pkg/events"
)

// Summary is a backfill's result. Its JSON form is documented, and so is promised.
type Summary struct {
	Workspaces int `json:"workspaces"`
	Outcomes   struct {
		Loaded    int `json:"loaded"`
		Present   int `json:"present"`
		Skipped   int `json:"skipped"`
		Failed    int `json:"failed"`
		Remaining int `json:"remaining"`
	} `json:"outcomes"`
	// Skipped counts the skipped versions by reason.
	Skipped map[string]int `json:"skipped"`
	// Reloaded counts the versions that someone had deleted from statemill, and that the backfill loads again.
	Reloaded int `json:"reloaded"`
	// Fidelity counts the stored versions by fidelity or, if they have none, by their render's status.
	Fidelity map[string]int  `json:"fidelity"`
	Missing  []MissingSchema `json:"missing"`
	// Fetch is set if schemas are missing, to the command that fetches them for a server that does not.
	Fetch string `json:"fetch,omitempty"`
	// Attach counts what became of each attempt to attach JSON state.
	Attach map[string]int `json:"attach,omitempty"`
	// Failures lists what could not be loaded, rendered or attached.
	Failures []Failure `json:"failures"`
}

// MissingSchema is a provider for which another schema could improve some versions.
type MissingSchema struct {
	Provider string `json:"provider"`
	// Version is set if a lock file names it.
	Version       string `json:"version,omitempty"`
	StateVersions int    `json:"state_versions"`
}

// Failure is one thing that went wrong.
type Failure struct {
	Workspace events.Workspace `json:"workspace,omitzero"`
	// Source is the source's name for the version, such as its path.
	Source  string `json:"source"`
	Message string `json:"message"`
}

// Summarize counts the items of a plan or a run.
func Summarize(items []*source.Item) Summary {
	s := Summary{Skipped: map[string]int{}, Fidelity: map[string]int{}, Attach: map[string]int{}, Failures: []Failure{}}
	counts := map[source.Outcome]*int{
		source.Loaded: &s.Outcomes.Loaded, source.Present: &s.Outcomes.Present, source.Skipped: &s.Outcomes.Skipped, source.Failed: &s.Outcomes.Failed, source.Remaining: &s.Outcomes.Remaining,
	}
	workspaces, missing := map[events.Workspace]bool{}, map[MissingSchema]int{}
	for _, it := range items {
		*counts[it.Outcome]++
		if it.Workspace != (events.Workspace{}) {
			workspaces[it.Workspace] = true
		}
		if it.WasDeleted && (it.Outcome == source.Loaded || it.Outcome == source.Remaining) {
			s.Reloaded++
		}
		if it.Stored() {
			s.Fidelity[cmp.Or(string(it.Render.Fidelity), string(it.Render.Status), string(api.RenderPending))]++
		}
		for _, m := range it.Render.Missing {
			missing[MissingSchema{Provider: m.Provider, Version: m.Version}]++
		}
		if it.Attachment != "" {
			s.Attach[string(it.Attachment)]++
		}
		switch {
		case it.Outcome == source.Skipped:
			s.Skipped[it.Err.Error()]++
		case it.Err != nil:
			s.Failures = append(s.Failures, Failure{it.Workspace, it.Source.ID, it.Err.Error()})
		case it.Render.Status == api.RenderFailed:
			s.Failures = append(s.Failures, Failure{it.Workspace, it.Source.ID, "it is stored, and could not be rendered: " + it.Render.Message})
		}
	}
	s.Workspaces = len(workspaces)
	s.Missing = slices.AppendSeq([]MissingSchema{}, maps.Keys(missing))
	for i, m := range s.Missing {
		s.Missing[i].StateVersions, s.Fetch = missing[m], api.FetchMissingCommand
	}
	slices.SortFunc(s.Missing, func(a, b MissingSchema) int {
		return cmp.Or(cmp.Compare(a.Provider, b.Provider), cmp.Compare(a.Version, b.Version))
	})
	return s
}
