package schemacache_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// cacheOf imports versions, each with its lines for dump. One that starts with "tofu " is from OpenTofu's registry.
func cacheOf(tb testing.TB, versions map[string][]string) *schemacache.Cache {
	tb.Helper()
	c := schemacache.New(newStore(), schemacache.Options{})
	for version, lines := range versions {
		provider := official
		if rest, ok := strings.CutPrefix(version, "tofu "); ok {
			provider, version = tofu, rest
		}
		mustImport(tb, c, dump(provider, lines...), pinned(version))
	}
	return c
}

func describeUses(report *jsonstate.Report) string {
	var uses []string
	for _, use := range report.Providers[0].Schemas {
		uses = append(uses, fmt.Sprint(use.Chosen, " ", use.Version, " x", use.Instances, " ", use.AlsoFit))
	}
	return strings.Join(uses, "; ")
}

func TestChoosing(t *testing.T) {
	t.Parallel()
	type versions = map[string][]string
	for _, c := range []struct {
		name      string
		cached    versions
		pin       string
		instances []string
		uses      string
		// marks is the first instance's sensitive_values, if any is true.
		marks   string
		missing bool
	}{
		{
			name: "the pin wins even with nulls", cached: versions{"1.0.0": {"x_a: id!"}, "2.0.0": {"x_a: id more"}}, pin: "2.0.0",
			instances: []string{"x_a: id"}, uses: "pinned 2.0.0 x1 []",
		},
		{
			name: "the pin takes what it fits", cached: versions{"1.0.0": {"x_a: id old"}, "2.0.0": {"x_a: id"}}, pin: "2.0.0",
			instances: []string{"x_a: id", "x_a: id", "x_a: id old"}, uses: "pinned 2.0.0 x2 []; inferred 1.0.0 x1 []",
		},
		{
			name: "a pin that is not cached", cached: versions{"1.0.0": {"x_a: id"}}, pin: "2.0.0",
			instances: []string{"x_a: id"}, uses: "inferred 1.0.0 x1 []", missing: true,
		},
		{
			name: "fewest nulls over the whole provider", cached: versions{"1.0.0": {"x_a: id a!", "x_b: id"}, "2.0.0": {"x_a: id", "x_b: id a b"}},
			instances: []string{"x_a: id", "x_b: id"}, uses: "inferred 1.0.0 x2 []", marks: `{"a":true}`, missing: true,
		},
		{
			name:      "own host, then newest, and sensitive in any tie",
			cached:    versions{"9.0.0": {"x_a: id k"}, "10.0.0": {"x_a: id k"}, "tofu 11.0.0": {"x_a: id k!"}, "12.0.0": {"x_a: id! k z"}},
			instances: []string{"x_a: id k"}, uses: "inferred 10.0.0 x1 [9.0.0 " + tofu + "@11.0.0]", marks: `{"k":true}`,
		},
		{
			name: "a tie is over the whole provider", cached: versions{"1.0.0": {"x_a: k!", "x_b: id z"}, "2.0.0": {"x_a: k", "x_b: id"}},
			instances: []string{"x_a: k", "x_b: id"}, uses: "inferred 2.0.0 x2 []",
		},
		{
			name: "types count", cached: versions{"1.0.0": {"x_a: n"}, "2.0.0": {"x_a: n#"}},
			instances: []string{"x_a: n"}, uses: "inferred 1.0.0 x1 []",
		},
		{
			name: "each instance", cached: versions{"1.0.0": {"x_a: old!"}, "2.0.0": {"x_a: old"}, "3.0.0": {"x_a: new"}},
			instances: []string{"x_a: old", "x_a: old", "x_a: new"}, uses: "inferred 2.0.0 x2 [1.0.0]; inferred 3.0.0 x1 []", marks: `{"old":true}`,
		},
		{
			name: "the nearest", cached: versions{"1.0.0": {"x_a: a b"}, "2.0.0": {"x_a: a"}, "3.0.0": {"x_b: a"}},
			instances: []string{"x_a: a b c"}, uses: "nearest 1.0.0 x1 []", marks: `{"c":true}`, missing: true,
		},
		{
			name: "the pin is the nearest of equals", cached: versions{"1.0.0": {"x_a: a z"}, "2.0.0": {"x_a: a"}}, pin: "1.0.0",
			instances: []string{"x_a: a c"}, uses: "nearest 1.0.0 x1 []", marks: `{"c":true}`, missing: true,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			pins := schemacache.Pins{}
			if c.pin != "" {
				pins[official] = c.pin
			}
			document, report := render(t, cacheOf(t, c.cached), stateOf(official, c.instances...), pins)
			_, marks, _ := strings.Cut(document, `"sensitive_values":`)
			marks = marks[:strings.Index(marks, "}")+1]
			if marks == "{}" {
				marks = ""
			}
			if uses := describeUses(report); uses != c.uses || marks != c.marks || (report.Missing != nil) != c.missing {
				t.Errorf("used %q, marked %q, missing %v", uses, marks, report.Missing)
			}
		})
	}
}

func TestReport(t *testing.T) {
	t.Parallel()
	c := cacheOf(t, map[string][]string{"1.0.0": {"x_a: id old more"}, "2.0.0": {"x_a: id"}})
	_, got := render(t, c, stateOf("registry.terraform.io/-/x", "x_a: id", "x_a: id old", "x_b: id"), schemacache.Pins{"x": "2.0.0"})
	want := &jsonstate.Report{
		Fidelity: jsonstate.Partial, Resources: 3,
		Providers: []jsonstate.ProviderReport{{
			Provider: official, Fidelity: jsonstate.Partial, Pinned: "2.0.0", Unqualified: true, Instances: 3, Unfit: 1, AddedNulls: 1,
			Schemas: []jsonstate.SchemaUse{
				{Provider: official, Version: "2.0.0", Chosen: "pinned", Instances: 1},
				{Provider: official, Version: "1.0.0", Chosen: "inferred", Instances: 1},
			},
		}},
		Instances: []jsonstate.InstanceReport{
			{
				Address: "x_a.r1", Provider: official, Fidelity: jsonstate.Inferred, Version: "1.0.0", AddedNulls: 1,
				Problems: []jsonstate.Problem{{Path: "old", Reason: "undescribed"}},
			},
			{Address: "x_b.r2", Provider: official, Fidelity: jsonstate.Partial, Problems: []jsonstate.Problem{{Reason: "no_schema"}}},
		},
		Missing: []jsonstate.Missing{{Provider: official, Fidelity: jsonstate.Partial}},
	}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(jsonstate.Report{}, "MissingBases")); diff != "" {
		t.Error(diff)
	}
}

// The search avoids testing most versions in full. Pinning each in turn tests them all, and must give the same choice.
func TestSearchAgreesWithTryingEveryVersion(t *testing.T) {
	t.Parallel()
	statesWithAFit := 0
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		line := func(typeName string, oneIn int) string {
			names := slices.DeleteFunc(strings.Fields("a b c d"), func(string) bool { return random.IntN(oneIn) == 0 })
			return typeName + ": " + strings.Join(names, " ")
		}
		versions := map[string][]string{}
		for n := range 9 {
			versions[fmt.Sprintf("%d.0.0", n+1)] = []string{line("x_a", 5), line("x_b", 5)}
		}
		c, state := cacheOf(t, versions), stateOf(official, line("x_a", 2), line("x_a", 2), line("x_b", 2), line("x_b", 2))
		var best []string
		fewest := 0
		for n := 9; n > 0; n-- {
			version := fmt.Sprintf("%d.0.0", n)
			switch _, r := render(t, c, state, schemacache.Pins{official: version}); {
			case r.Fidelity != jsonstate.Exact:
			case best == nil || r.Providers[0].AddedNulls < fewest:
				best, fewest = []string{version}, r.Providers[0].AddedNulls
			case r.Providers[0].AddedNulls == fewest:
				best = append(best, version)
			}
		}
		if best == nil {
			continue
		}
		statesWithAFit++
		_, report := render(t, c, state, nil)
		if got, want := describeUses(report), fmt.Sprint("inferred ", best[0], " x4 ", best[1:]); got != want || report.Providers[0].AddedNulls != fewest {
			t.Fatalf("seed %d: got %s with %d nulls, want %s with %d", seed, got, report.Providers[0].AddedNulls, want, fewest)
		}
	}
	if statesWithAFit < 100 {
		t.Errorf("only %d states had a version that fits", statesWithAFit)
	}
}

func TestAnotherVersionsMarkCountsForRedactionAlone(t *testing.T) {
	t.Parallel()
	c := schemacache.New(newStore(), schemacache.Options{})
	const provider = "example.com/test/any"
	for version, sensitive := range map[string]bool{"1.0.0": false, "2.0.0": true} {
		mustImport(t, c, fmt.Appendf(nil, `{"format_version":"1.0","provider_schemas":{%q:{"resource_schemas":{"any_a":{"block":{
			"block_types":{"login":{"nesting_mode":"list","block":{"attributes":{"pin":{"type":"number","optional":true,"sensitive":%t}}}}}}}}}}}`,
			provider, sensitive), schemacache.ImportOptions{Pins: schemacache.Pins{provider: version}})
	}
	state := []byte(`{"version":4,"resources":[{"mode":"managed","type":"any_a","name":"a","provider":"provider[\"example.com/test/any\"]",
		"instances":[{"attributes":{"login":[{"pin":1234}]}}]}]}`)
	for redact, want := range map[bool]string{
		false: `"values":{"login":[{"pin":1234}]},"sensitive_values":{"login":[{}]}`,
		true:  `"values":{"login":[{"pin":null}]},"sensitive_values":{"login":[{"pin":true}]}`,
	} {
		var out strings.Builder
		_, err := c.Render(t.Context(), &out, state, schemacache.RenderOptions{Pins: schemacache.Pins{provider: "1.0.0"}, Redact: redact})
		if err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("got %s, %v; want %s", &out, err, want)
		}
	}
}
