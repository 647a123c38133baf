package api

import (
	"net/http"
	"strings"

	"github.com/statemill/statemill/pkg/jsonstate"
)

// CodeLowFidelity is the code of a refusal to give JSON state below the fidelity that the caller needs.
const CodeLowFidelity = "low_fidelity"

// AcceptPartialAdvice ends a refusal to give redacted JSON state in which a missing schema hides values.
const AcceptPartialAdvice = "To accept the nulls, give --min-fidelity partial (min_fidelity=partial in the API)"

// DefaultMinFidelity is for a caller that names none. Redaction nulls whatever no schema describes,
// and a policy would take those nulls for the truth.
func DefaultMinFidelity(redact bool) jsonstate.Fidelity {
	if redact {
		return jsonstate.Inferred
	}
	return jsonstate.Partial
}

// LowFidelity returns the error for a version whose fidelity is below a minimum.
func LowFidelity(v Ref, has, minimum jsonstate.Fidelity, missing []jsonstate.Missing) *Error {
	var lacking []string
	for _, m := range missing {
		if !m.Fidelity.AtLeast(minimum) {
			lacking = append(lacking, strings.TrimSpace(m.Provider+" "+m.Version))
		}
	}
	advice := "To pin its providers for later versions, run `statemill schemas sync " + v.Workspace.String() + "` in the project's folder"
	if lacking != nil {
		advice = "It lacks a schema for " + listSome(lacking) + "; " + SchemaAdvice
	}
	if has == jsonstate.Partial {
		advice += ". " + AcceptPartialAdvice
	}
	return Errorf(http.StatusConflict, CodeLowFidelity, "the fidelity of %s is %s, and %s is needed. %s", v, has, minimum, advice)
}
