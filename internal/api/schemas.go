package api

import (
	"time"

	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// FetchMissingCommand fetches the schemas that stored versions lack, for a server that does not.
const FetchMissingCommand = "statemill schemas fetch --missing"

// SchemaAdvice follows a message about a schema that the server lacks.
const SchemaAdvice = "`statemill status` says whether it is being fetched, and what to do if not"

// Want names a version whose JSON state another schema could improve.
type Want struct {
	jsonstate.Missing
	Workspace events.Workspace `json:"workspace"`
	VersionID string           `json:"version_id"`
	// Arrived is when a live version arrived, to the second. It is zero for history.
	Arrived time.Time `json:"arrived,omitzero"`
	// Position resumes a listing after this item.
	Position string `json:"-"`
}

// MayEnd reports whether a want ends once a search has found nothing better. It is one for a version
// whose values are all described, and for which no pin names a release.
func MayEnd(m jsonstate.Missing) bool { return m.Version == "" && m.Fidelity == jsonstate.Inferred }

// Release is one version of a provider. Version is empty if it is not known which is needed.
type Release struct {
	Provider string `json:"provider"`
	Version  string `json:"version,omitempty"`
}

// MissingSchema is a schema that stored versions lack.
type MissingSchema struct {
	Release
	// Versions counts the state versions that lack it, and Partial those of them that no cached schema fits.
	Versions int `json:"versions"`
	Partial  int `json:"partial"`
	// Fetch is empty if the server cannot tell. Message gives the reason that it is not being fetched, and what helps.
	Fetch   FetchState `json:"fetch,omitempty"`
	Message string     `json:"message,omitempty"`
	// Workspaces has those of the versions, in the order of a listing.
	Workspaces []events.Workspace `json:"-"`
}

// FetchState says how the fetching of a schema stands.
type FetchState string

// The states.
const (
	FetchQueued       FetchState = "queued"
	FetchRunning      FetchState = "fetching"
	FetchOff          FetchState = "off"
	FetchNotAllowed   FetchState = "not_allowed"
	FetchNotPublished FetchState = "not_published"
	FetchUnreachable  FetchState = "unreachable"
	FetchFailed       FetchState = "failed"
	FetchNoFit        FetchState = "no_fit"
)

// UnderWay reports whether waiting is likely to bring the schema.
func (s FetchState) UnderWay() bool { return s == FetchQueued || s == FetchRunning }

// FetchReport is what the fetcher of schemas says of itself.
type FetchReport struct {
	// Fetching is the release that it is downloading or running.
	Fetching Release `json:"fetching,omitzero"`
	// Done is the last value of Fetcher.Wanted for which it has done all that it can.
	Done     uint64         `json:"done"`
	Problems []FetchProblem `json:"problems,omitempty"`
	// Refreshed is when it last looked for each provider's newest release.
	Refreshed time.Time `json:"refreshed,omitzero"`
	// Unreadable has releases that speak a protocol that statemill does not, so that none is downloaded again.
	Unreadable []Release `json:"unreadable,omitempty"`
}

// FetchProblem says why a wanted release was not fetched.
type FetchProblem struct {
	Release
	State   FetchState `json:"state"`
	Message string     `json:"message"`
}

// Fetcher is what a server has for the fetcher of schemas.
type Fetcher struct {
	// Wanted changes whenever a version wants a schema, or a workspace is pinned.
	Wanted uint64 `json:"wanted"`
	// Pinned has the releases that workspaces were most recently pinned to.
	Pinned []Release `json:"pinned,omitempty"`
	// Report is the fetcher's last, which arrived at Reported.
	Report   FetchReport `json:"report"`
	Reported time.Time   `json:"reported,omitzero"`
}

// FetchReportInterval is the longest that a fetcher goes without reporting.
const FetchReportInterval = 20 * time.Second
