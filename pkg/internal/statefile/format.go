package statefile

import (
	"strconv"

	"github.com/statemill/statemill/pkg/internal/refusal"
	"github.com/statemill/statemill/pkg/internal/scan"
)

// formatOf returns the state's format, or says what else the file is.
func formatOf(root scan.Value) (int, error) {
	const pull = "give the raw state, from `terraform state pull`"
	has := func(name string) bool { return root.Get(name).Kind() != scan.Absent }
	number := root.Get("version")
	switch {
	case root.Kind() != scan.Object:
		return 0, invalid("the file is JSON, but not an object, so it is not state; %s", pull)
	case has("encrypted_data"):
		return 0, refusal.New(refusal.Encrypted, "the state is encrypted by OpenTofu; give the plain state, from `tofu state pull`, or run `statemill show` with --state-passphrase-file")
	case has("sops"):
		return 0, refusal.New(refusal.Encrypted, "the file is encrypted by SOPS; give the plain state, from `sops decrypt`")
	case has("planned_values") || has("resource_changes") || has("prior_state"):
		return 0, invalid("the file is a plan, as printed by `terraform show -json`; %s", pull)
	case has("provider_schemas"):
		return 0, invalid("the file holds provider schemas, not state; %s", pull)
	case has("format_version") && !has("version"):
		return 0, invalid("the file is already JSON state, as printed by `terraform show -json`; %s", pull)
	case number.Kind() != scan.Number:
		return 0, invalid("the file has no numeric \"version\", so it is not state; %s", pull)
	}
	format, err := strconv.Atoi(string(number.Text()))
	switch {
	case err != nil || format < 1:
		return 0, invalid("the state's \"version\" is not a format that Terraform ever wrote")
	case format > 4:
		return 0, refusal.New(refusal.NewerFormat, "the state has format %d, and this release reads formats 1 to 4; upgrade statemill", format)
	case format < 4 && holdsOnlySettings(root):
		return 0, invalid("the file holds backend settings (.terraform/terraform.tfstate), not state; %s", pull)
	case format < 4 && root.Get("resources").Len() > 0, format == 4 && root.Get("modules").Len() > 0:
		// Continuing would show a state that has resources as empty.
		return 0, invalid("the state says that it has format %d, but is laid out as another; restore it from a backup", format)
	}
	return format, nil
}

// holdsOnlySettings recognises a backend settings file. Some releases also wrote an empty root module in it.
func holdsOnlySettings(root scan.Value) bool {
	for module := range root.Get("modules").Elements() {
		if module.Get("resources").Len() > 0 || module.Get("outputs").Len() > 0 {
			return false
		}
	}
	return !root.Get("backend").Unset() || !root.Get("state_store").Unset()
}
