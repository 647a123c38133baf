package address

import (
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
)

// Builtin is the address of the provider that is part of Terraform.
const Builtin = "terraform.io/builtin/terraform"

// The hosts of the two public registries.
const (
	terraformHost = "registry.terraform.io/"
	openTofuHost  = "registry.opentofu.org/"
)

// Provider is the provider that a resource names.
type Provider struct {
	// Address is fully qualified. It is empty before Terraform 0.13, when states had only names.
	Address string
	// Name is the last part of the address, such as "aws".
	Name string
}

// Named returns the provider that an old state knows only by name.
func Named(name string) (Provider, bool) {
	name, err := tfaddr.ParseProviderPart(name)
	if name == "terraform" {
		return Provider{Address: Builtin, Name: name}, true
	}
	return Provider{Name: name}, err == nil
}

func parseSource(source string) (Provider, bool) {
	// The library builds error messages from its input, and the registry allows far less than this.
	const longest = 200
	if len(source) > longest {
		return Provider{}, false
	}
	// The library allows "-" only on Terraform's registry, but OpenTofu writes it on its own.
	for _, legacy := range []string{terraformHost + "-/", openTofuHost + "-/", "-/"} {
		source = strings.TrimPrefix(source, legacy)
	}
	if !strings.Contains(source, "/") {
		return Named(source)
	}
	if host, rest, _ := strings.Cut(source, "/"); strings.Contains(rest, "/") && !printableHost(host) {
		return Provider{}, false
	}
	parsed, err := tfaddr.ParseProviderSource(source)
	if err != nil || !parsed.HasKnownNamespace() {
		return Provider{}, false
	}
	if parsed.Namespace == tfaddr.LegacyProviderNamespace {
		return Named(parsed.Type)
	}
	return Provider{Address: parsed.String(), Name: parsed.Type}, true
}

// printableHost rejects the host names that the library parses but panics on when it prints them.
func printableHost(given string) bool {
	host, err := svchost.ForComparison(given)
	return err == nil && svchost.IsValid(svchost.ForDisplay(host.String()))
}

// Source returns the full address for a source such as "hashicorp/aws" or "aws".
func Source(source string) (string, bool) {
	provider, ok := parseSource(source)
	return provider.Resolve(), ok
}

// ParseProvider reads the address of a provider's configuration in any of its forms:
// module.a.provider["host/namespace/aws"].alias, provider.aws.alias, and the oldest, aws.alias.
func ParseProvider(text string) (Provider, bool) {
	path, ok := Parse(text)
	if !ok {
		// Before 0.12, the names of modules and aliases could start with a digit, and an alias was
		// not checked at all.
		if strings.Contains(text, "[") {
			return Provider{}, false
		}
		path = nil
		for name := range strings.SplitSeq(text, ".") {
			path = append(path, Step{Name: name})
		}
	}
	_, rest := path.CutModule()
	if len(rest) > 1 && rest[0] == (Step{Name: "provider"}) {
		rest = rest[1:]
	}
	switch {
	case len(rest) == 0:
		return Provider{}, false
	case rest[0].Name == "provider" && rest[0].Key.Kind == StringKey && len(rest) <= 2:
		return parseSource(rest[0].Key.String)
	case rest[0].Key.Kind == NoKey:
		return parseSource(rest[0].Name)
	default:
		return Provider{}, false
	}
}

// Resolve returns the provider's address. A provider known only by name gets an address with that name
// from the first list that has one, preferably HashiCorp's. If no list has one, it gets HashiCorp's.
func (p Provider) Resolve(lists ...[]string) string {
	if p.Address != "" {
		return p.Address
	}
	official := terraformHost + "hashicorp/" + p.Name
	for _, list := range lists {
		named := slices.DeleteFunc(slices.Sorted(slices.Values(list)), func(a string) bool { return !strings.HasSuffix(a, "/"+p.Name) })
		for _, preferred := range []string{official, OnOtherRegistry(official), terraformHost, ""} {
			if i := slices.IndexFunc(named, func(a string) bool { return strings.HasPrefix(a, preferred) }); i >= 0 {
				return named[i]
			}
		}
	}
	return official
}

// OnOtherRegistry returns the same provider's address on the other public registry, or "" if it is on neither.
func OnOtherRegistry(address string) string {
	if rest, ok := strings.CutPrefix(address, terraformHost); ok {
		return openTofuHost + rest
	}
	if rest, ok := strings.CutPrefix(address, openTofuHost); ok {
		return terraformHost + rest
	}
	return ""
}
