package display

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/statemill/statemill/internal/helpers/printable"
	"github.com/statemill/statemill/internal/terraform/schemafetch"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// shownInstances is how many of a provider's instances a warning names. The report has them all.
const shownInstances = 3

// FidelityWarnings says, for each provider that is not exact, what happened and what would help.
func FidelityWarnings(report *jsonstate.Report, a AdviceContext) []string {
	var warnings []string
	for _, p := range report.Providers {
		if p.Fidelity == jsonstate.Exact {
			continue
		}
		lines := []string{fmt.Sprintf("%s: %s (fidelity: %s).", p.Provider, summarize(p), p.Fidelity)}
		if len(p.Schemas) > 0 {
			lines = append(lines, instanceLines(report, p)...)
		}
		lines = append(lines, a.advice(p, report.Missing))
		warnings = append(warnings, strings.Join(lines, "\n  "))
	}
	return warnings
}

func summarize(p jsonstate.ProviderReport) string {
	if len(p.Schemas) == 0 {
		return fmt.Sprintf("no cached schema describes its %s. Kept every attribute as stored and marked it sensitive",
			Count(p.Instances, "instance"))
	}
	if p.Unfit > 0 {
		return fmt.Sprintf("no cached version fits %d of its %s. Kept what is undescribed as stored and marked it sensitive",
			p.Unfit, Count(p.Instances, "instance"))
	}
	var used []string
	for _, use := range p.Schemas {
		if use.Chosen == "inferred" {
			used = append(used, fmt.Sprintf("%s%s for %s", use.Version, orOthers(use.AlsoFit), Count(use.Instances, "instance")))
		}
	}
	summary := "inferred version " + strings.Join(used, ", ")
	if p.AddedNulls > 0 {
		summary += ", adding " + Count(p.AddedNulls, "null")
	}
	return summary
}

// orOthers names the first few other versions that fit. The report has them all.
func orOthers(versions []string) string {
	const shown = 5
	if len(versions) > shown {
		versions = append(versions[:shown:shown], fmt.Sprintf("%d more", len(versions)-shown))
	}
	if len(versions) == 0 {
		return ""
	}
	return " (or " + strings.Join(versions, ", ") + ")"
}

// instanceLines describes the first few instances that have the provider's lowest fidelity, each by its first problem.
func instanceLines(report *jsonstate.Report, p jsonstate.ProviderReport) []string {
	var lines []string
	for _, i := range report.Instances {
		if i.Provider != p.Provider || i.Fidelity != p.Fidelity || len(i.Problems) == 0 {
			continue
		}
		version := i.Version
		if i.Fidelity == jsonstate.Inferred {
			version = p.Pinned
		}
		lines = append(lines, printable.Escape(i.Address)+": "+describeProblem(version, i.Problems[0]))
	}
	if more := len(lines) - shownInstances; more > 0 {
		return append(lines[:shownInstances], fmt.Sprintf("and %d more, which --report lists", more))
	}
	return lines
}

func describeProblem(version string, problem jsonstate.Problem) string {
	schema := "version " + version
	if version == "" {
		schema = "the provider"
	}
	switch problem.Reason {
	case "no_schema":
		return schema + " has no such type"
	case "schema_version":
		return schema + " has another schema_version"
	case "identity":
		return schema + " does not describe its identity"
	case "undescribed":
		return fmt.Sprintf("%s has no attribute %q", schema, problem.Path)
	default:
		return fmt.Sprintf("%s has another type for %q", schema, problem.Path)
	}
}

// ImportCommand caches the schemas of a working folder, with Terraform's help.
const ImportCommand = "terraform providers schema -json | statemill schemas import - --lock-file .terraform.lock.hcl"

// AdviceContext holds what a suggested command needs so that it can be run exactly as printed.
type AdviceContext struct {
	State string
	// Encrypted means that only OpenTofu can give `schemas fetch` the state.
	Encrypted bool
	// ServerSet means that `schemas` would fill the server's cache, and not the one that was used.
	ServerSet bool
}

// advice returns the command that would improve a provider's result.
func (a AdviceContext) advice(p jsonstate.ProviderReport, missing []jsonstate.Missing) string {
	fetch := "statemill schemas fetch"
	if a.ServerSet {
		fetch += " --server ''"
	}
	n := slices.IndexFunc(missing, func(m jsonstate.Missing) bool { return m.Provider == p.Provider })
	switch {
	case n >= 0 && strings.HasPrefix(p.Provider, "terraform.io/builtin/"):
		return "A newer Terraform wrote those instances. To cache its schemas: " + ImportCommand + " --pin " + p.Provider + "=TERRAFORM_VERSION"
	case n >= 0 && missing[n].Version != "":
		return fmt.Sprintf("The pinned version is not cached. To get it: %s %s@%s", fetch, p.Provider, p.Pinned)
	case n >= 0:
		if a.Encrypted {
			fetch, a.State = "tofu state pull | "+fetch, "-"
		}
		fetch += " --for " + shellQuote(a.State)
		if !schemafetch.DefaultAllow().Covers(p.Provider) {
			return "To find a version that fits, if you trust the provider's code: " + fetch + " --allow " + p.Provider
		}
		return "To find a version that fits: " + fetch
	case p.Pinned != "":
		return "Another version wrote those instances. To bring them up to date: terraform apply -refresh-only"
	default:
		return "For an exact result, add --lock-file .terraform.lock.hcl or --pin " + p.Provider + "=VERSION"
	}
}

// shellQuote quotes text if a shell would act on any of it.
func shellQuote(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./", r)
	}) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
