package schemafetch

import "testing"

func TestARuleCoversOnlyWhatItNames(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		rule, provider string
		want           bool
	}{
		{"acme", "registry.terraform.io/acme/thing", true},
		{" Acme/* ", "registry.opentofu.org/acme/thing", true},
		{"acme/*", "registry.test/acme/thing", false},
		{"acme", "registry.terraform.io/acme-fork/thing", false},
		{"acme/thing", "registry.terraform.io/acme/other", false},
		{"*/*", "registry.test/acme/thing", false},
		{"registry.test", "registry.test/acme/thing", true},
		{"registry.test", "registry.test.other.test/acme/thing", false},
		{"localhost:8443/acme", "localhost:8443/acme/thing", true},
		{"intranet/acme/*", "intranet/acme/thing", true},
		{"*", "registry.test/acme/thing", true},
	} {
		var rule Rule
		if err := rule.UnmarshalText([]byte(c.rule)); err != nil || (Allow{"", rule}).Covers(c.provider) != c.want {
			t.Errorf("%+v does not hold (error: %v)", c, err)
		}
	}
}

func TestAMalformedRuleIsRefused(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"", "acme/", "a/b/c/d", "acme/["} {
		if new(Rule).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestTheDefaultCoversOnlyHashiCorpOnThePublicRegistries(t *testing.T) {
	t.Parallel()
	for provider, want := range map[string]bool{
		"registry.terraform.io/hashicorp/aws": true, "registry.terraform.io/acme/aws": false, "registry.test/hashicorp/aws": false,
	} {
		if DefaultAllow().Covers(provider) != want {
			t.Errorf("%s: want %v", provider, want)
		}
	}
}
