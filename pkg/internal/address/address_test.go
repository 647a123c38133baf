package address

import (
	"slices"
	"strings"
	"testing"
)

func TestParseProvider(t *testing.T) {
	t.Parallel()
	aws, named := Provider{Address: "registry.terraform.io/hashicorp/aws", Name: "aws"}, Provider{Name: "aws"}
	for text, want := range map[string]Provider{
		`provider["registry.terraform.io/hashicorp/aws"]`:                 aws,
		`module.a.provider["Registry.Terraform.io:443/HashiCorp/AWS"].eu`: aws,
		`provider["hashicorp/aws"].by_region["eu-west-1"]`:                aws,
		`provider["registry.opentofu.org/hashicorp/aws"]`:                 {Address: "registry.opentofu.org/hashicorp/aws", Name: "aws"},
		`provider["registry.terraform.io/-/aws"]`:                         named,
		`provider["registry.opentofu.org/-/aws"]`:                         named,
		`provider.aws`:                 named,
		`module.0net.provider.aws.1st`: named,
		`provider.aws.${var.region}`:   named,
		`aws.west`:                     named,
		`aws`:                          named,
		`provider.terraform`:           {Address: Builtin, Name: "terraform"},
		`provider["terraform.io/builtin/terraform"]`: {Address: Builtin, Name: "terraform"},
		`provider["a/b/c/d"]`:                        {},
		`provider["../../aws"]`:                      {},
		`provider[`:                                  {},
		"\x80/a/b":                                   {},
		"\x80/a/terraform-provider-b":                {},
		`provider["bücher.example/a/b"]`:             {Address: "bücher.example/a/b", Name: "b"},
		`module.a`:                                   {},
	} {
		got, ok := ParseProvider(text)
		if ok != (want != Provider{}) || ok && got != want {
			t.Errorf("%s: got %v, %t; want %v", text, got, ok, want)
		}
	}
}

func TestResolve(t *testing.T) {
	t.Parallel()
	const official, tofu, other = "registry.terraform.io/hashicorp/x", "registry.opentofu.org/hashicorp/x", "a.example/b/x"
	for _, c := range []struct {
		pins, cached []string
		want         string
	}{
		{nil, nil, official},
		{[]string{other}, []string{official}, other},
		{[]string{"a.example/b/not-x"}, []string{other, tofu}, tofu},
		{nil, []string{other, tofu, official}, official},
		{nil, []string{other, "registry.terraform.io/z/x"}, "registry.terraform.io/z/x"},
	} {
		if got := (Provider{Name: "x"}).Resolve(c.pins, c.cached); got != c.want {
			t.Errorf("pins %v, cached %v: got %s, want %s", c.pins, c.cached, got, c.want)
		}
	}
}

func FuzzAddress(f *testing.F) {
	for _, seed := range []string{
		`module.a[0].module.b["k"].data.t.n`, `module.a["x]y.z $ %"]`, `module.é["\u00e9\n$${x}%%{y}"]`, `module . a[ 1e2 ]`, `a[007]`,
		`provider["example.com/a/b"].alias["k"]`, `module.m.provider.aws.eu`, `resource.t.n`, `a[-1]`, `a[*]`, `a[1][2]`, `a.0`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if quick, ok := parseSimple(text); ok && len(text) <= maxHCL {
			if full, _ := parseHCL(text); !slices.Equal(quick, full) {
				t.Fatalf("read %v, but HCL reads %v", quick, full)
			}
		}
		// HCL cannot read back its own escape of "$${", which a run of those signs can make.
		if path, ok := Parse(text); ok && !strings.Contains(path.String(), "$$$") && !strings.Contains(path.String(), "%%%") {
			if again, _ := Parse(path.String()); !slices.Equal(again, path) {
				t.Fatalf("%v is written %s, which reads as %v", path, path, again)
			}
		}
		if once := Dependency(text); Dependency(once) != once {
			t.Fatalf("the dependency %q changes again", once)
		}
		if provider, ok := ParseProvider(text); ok {
			if full := provider.Resolve(); strings.Count(full, "/") != 2 || !strings.HasSuffix(full, "/"+provider.Name) {
				t.Fatalf("the provider %v resolves to %q", provider, full)
			}
		}
	})
}
