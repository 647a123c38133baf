package jsonstate

import (
	"slices"
)

// Fidelity says how sure it is that a result is what Terraform would have printed.
type Fidelity string

const (
	// Exact means that the schema was pinned, or built in, and fits.
	Exact Fidelity = "exact"
	// Inferred means that the schema fits, but was chosen from those available.
	Inferred Fidelity = "inferred"
	// Partial means that no schema fits. What none describes is kept as stored, and marked sensitive.
	Partial Fidelity = "partial"
)

// AtLeast reports whether f is as good as min. Every fidelity is as good as the empty one.
func (f Fidelity) AtLeast(min Fidelity) bool {
	ascending := []Fidelity{Partial, Inferred, Exact}
	return slices.Index(ascending, f) >= slices.Index(ascending, min)
}

// Report says where a document's schemas came from and how well they fit. It holds addresses and
// attribute names, and never a value.
type Report struct {
	// Fidelity is the lowest of any instance.
	Fidelity Fidelity `json:"fidelity"`
	// TerraformVersion is the release that wrote the state, if the state names it.
	TerraformVersion string `json:"terraform_version,omitempty"`
	// Resources counts instances, deposed objects included.
	Resources int `json:"resources"`
	// Outputs counts the root module's outputs.
	Outputs int `json:"outputs"`
	// Providers has one entry for each provider with an instance, sorted by address.
	Providers []ProviderReport `json:"providers,omitempty"`
	// Instances lists every instance that is not exact, in the document's order. It can be long.
	Instances []InstanceReport `json:"instances,omitempty"`
	// Missing lists the providers for which another schema could improve the result.
	Missing []Missing `json:"missing,omitempty"`
	// MissingBases has the basis of each provider in Missing, to tell whether a schema that arrives does improve it.
	MissingBases []Basis `json:"-"`
	// Hidden lists what redaction replaced with null, if [Options.ListHidden] is set.
	Hidden []Hidden `json:"hidden,omitempty"`
}

// Hidden is one value that redaction replaced with null.
type Hidden struct {
	// Address is that of an instance or a check, or output.NAME.
	Address    string `json:"address"`
	DeposedKey string `json:"deposed_key,omitempty"`
	// Path is such as env[0].value, or empty for all of an instance's attributes. Its keys are those of the redacted document.
	Path string `json:"path"`
	// Rule is one of the stable names in docs/reference/redaction.md, such as "schema" or "encoded_copy".
	Rule string `json:"rule"`
}

// ProviderReport describes the schemas chosen for one provider.
type ProviderReport struct {
	// Provider is the fully qualified address, as the document prints it.
	Provider string `json:"provider"`
	// Fidelity is the lowest of the provider's instances.
	Fidelity Fidelity `json:"fidelity"`
	// Pinned is the version that a pin names, whether or not it is available.
	Pinned string `json:"pinned,omitempty"`
	// PinSource, PinTime and Warning are left for a caller that knows where its pins came from. statemill's
	// sources are "lock_file", "flag", "version" and "workspace", and it warns of a pin that looks out of date.
	PinSource string `json:"pin_source,omitempty"`
	PinTime   string `json:"pin_time,omitempty"` // in the form of RFC 3339
	Warning   string `json:"warning,omitempty"`
	// Unqualified is set if the state is from before Terraform 0.13, and gives only the provider's name.
	Unqualified bool `json:"unqualified,omitempty"`
	// Instances counts the provider's instances.
	Instances int `json:"instances"`
	// Unfit counts the instances that no schema fits.
	Unfit int `json:"unfit"`
	// AddedNulls counts the attributes that the schemas have and the instances lack.
	AddedNulls int `json:"added_nulls"`
	// Schemas lists the versions used, the most used first.
	Schemas []SchemaUse `json:"schemas,omitempty"`
}

// SchemaUse is one provider version that a document was rendered with.
type SchemaUse struct {
	// Provider differs from the state's address when the schema came from the other public registry.
	Provider string `json:"provider"`
	Version  string `json:"version,omitempty"`
	// Chosen is "pinned", "builtin", "inferred" or "nearest".
	Chosen string `json:"chosen"`
	// Source is where the schema came from, as recorded when it was imported.
	Source string `json:"source,omitempty"`
	// Instances counts the instances rendered with this version.
	Instances int `json:"instances"`
	// AlsoFit lists the other versions that fit those instances as well, the preferred first. One
	// from the other public registry is written ADDRESS@VERSION.
	AlsoFit []string `json:"also_fit,omitempty"`
}

// InstanceReport describes an instance that is not exact.
type InstanceReport struct {
	Address    string   `json:"address"`
	DeposedKey string   `json:"deposed_key,omitempty"`
	Provider   string   `json:"provider"`
	Fidelity   Fidelity `json:"fidelity"`
	// Version is the provider version used, if there was one.
	Version string `json:"version,omitempty"`
	// AddedNulls counts the attributes that the schema has and the instance lacks.
	AddedNulls int `json:"added_nulls,omitempty"`
	// Problems says where the schema used does not fit a partial instance, or where the pinned
	// schema did not fit an inferred one.
	Problems []Problem `json:"problems,omitempty"`
}

// Problem is one place where a schema does not fit an instance.
type Problem struct {
	// Path is an attribute path such as rule[*].port, or empty for the whole instance. It shows no
	// map key, and stops at a sensitive attribute.
	Path string `json:"path,omitempty"`
	// Reason is "no_schema", "schema_version", "identity", "undescribed" or "type".
	Reason string `json:"reason"`
}

// Missing names a provider for which another schema could improve a result: an instance is
// partial, the pinned version is not available, or inference had to add nulls to what Terraform 0.12 or later wrote.
type Missing struct {
	Provider string `json:"provider"`
	// Version is set if a pin names a version that is not available.
	Version string `json:"version,omitempty"`
	// Fidelity is what the provider's instances reached without it.
	Fidelity Fidelity `json:"fidelity"`
}
