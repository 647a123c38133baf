package inspect

import (
	"slices"

	"github.com/statemill/statemill/pkg/jsonstate"
)

// ProviderVersion returns a provider's most used schema. A pin counts in its place if it is not cached, or there is none.
func ProviderVersion(report *jsonstate.Report, p jsonstate.ProviderReport) jsonstate.SchemaUse {
	switch {
	case p.Pinned != "" && len(p.Schemas) == 0, slices.ContainsFunc(report.Missing, func(m jsonstate.Missing) bool { return m.Provider == p.Provider && m.Version != "" }):
		return jsonstate.SchemaUse{Version: p.Pinned, Chosen: "pinned"}
	case len(p.Schemas) > 0:
		return p.Schemas[0]
	default:
		return jsonstate.SchemaUse{}
	}
}
