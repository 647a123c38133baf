package schemacache_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/statemill/statemill/internal/fixtures/statetest"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

func TestImportingAVersionAgain(t *testing.T) {
	t.Parallel()
	c := schemacache.New(newStore(), schemacache.Options{})
	for _, step := range []struct {
		lines   []string
		replace bool
		want    string
	}{
		{lines: []string{"x_a: id", "x_b: id"}, want: "changed"},
		{lines: []string{"x_b: id", "x_a: id"}, want: "same"},
		{lines: []string{"x_a: id!", "x_b: id"}, want: "conflict"},
		{lines: []string{"x_a: id"}, want: "conflict"},
		{lines: []string{"x_a: id", "x_b: id", "x_c: id"}, want: "conflict"},
		{lines: []string{"x_a: id", "x_b: id", "identity x_a: id"}, want: "changed"},
		{lines: []string{"x_a: id", "x_b: id"}, want: "same"},
		{lines: []string{"x_a: id", "x_b: id", "identity x_b: id"}, want: "changed"},
		{lines: []string{"x_a: id", "x_b: id", "identity x_a: id"}, want: "same"},
		{lines: []string{"x_a: id", "x_b: id", "identity x_a: arn"}, want: "conflict"},
		{lines: []string{"x_a: other"}, replace: true, want: "changed"},
		{lines: []string{"x_a: other"}, replace: true, want: "same"},
		{lines: []string{"x_a: id", "x_b: id"}, want: "conflict"},
	} {
		entries, err := c.Import(t.Context(), dump(official, step.lines...), schemacache.ImportOptions{Pins: pinned("1.0.0").Pins, Replace: step.replace})
		got := "same"
		switch {
		case errors.Is(err, schemacache.ErrConflict):
			got = "conflict"
		case err != nil:
			t.Fatal(err)
		case entries[0].Changed:
			got = "changed"
		}
		if got != step.want {
			t.Fatalf("%v: %s, want %s", step.lines, got, step.want)
		}
	}
}

func TestBadImportsCacheNothing(t *testing.T) {
	t.Parallel()
	two := `{"provider_schemas":{"a":{},"x":{}}}`
	for _, c := range []struct {
		dump string
		pins schemacache.Pins
		want string
	}{
		{two, schemacache.Pins{"a": "1.0.0"}, official + "=VERSION"},
		{two, schemacache.Pins{"a": "1.0.0", "x": "~> 1.0"}, "not one version"},
		{two, schemacache.Pins{"a": "1.0.0", "x": "1.0.0", "hashicorp/x": "2.0.0"}, "pinned to both"},
		{two, schemacache.Pins{"../x": "1.0.0"}, "not a provider address"},
		{two[:20], nil, "truncated"},
		{string(stateOf(official)), nil, "no provider schemas"},
	} {
		store := newStore()
		_, err := schemacache.New(store, schemacache.Options{}).Import(t.Context(), []byte(c.dump), schemacache.ImportOptions{Pins: c.pins})
		if !errors.Is(err, schemacache.ErrInvalid) || !strings.Contains(err.Error(), c.want) || store.puts > 0 {
			t.Errorf("%v: %d writes and %v, want %q", c.pins, store.puts, err, c.want)
		}
	}
}

func TestBuiltinNeedsNoPin(t *testing.T) {
	t.Parallel()
	text := []byte(`{"provider_schemas":{"terraform.io/builtin/terraform":{},"x":{}}}`)
	if entry := mustImport(t, schemacache.New(newStore(), schemacache.Options{}), text, pinned("1.0.0")); entry.Provider != official {
		t.Errorf("imported %s", entry.Provider)
	}
}

func TestUnversioned(t *testing.T) {
	t.Parallel()
	c, opts := schemacache.New(newStore(), schemacache.Options{}), schemacache.ImportOptions{Unversioned: true}
	first := mustImport(t, c, dump(official, "x_a: id"), opts)
	again := mustImport(t, c, append(dump(official, "x_a: id"), ' '), opts)
	other := mustImport(t, c, dump(official, "x_a: id!"), opts)
	if !strings.HasPrefix(first.Version, "0.0.0-run.") || again.Version != first.Version || again.Changed || other.Version == first.Version {
		t.Errorf("first %+v, again %+v, other %+v", first, again, other)
	}
	if _, report := render(t, c, stateOf(official, "x_a: id"), schemacache.Pins{official: first.Version}); report.Fidelity != jsonstate.Exact {
		t.Errorf("pinning it gives %s", report.Fidelity)
	}
}

func TestVersionsShareTypes(t *testing.T) {
	t.Parallel()
	store := newStore()
	c, g := schemacache.New(store, schemacache.Options{}), statetest.New(1)
	p := g.Provider(200)
	text, pins := string(p.Dump()), func(version string) schemacache.Pins { return schemacache.Pins{statetest.Address: version} }
	first := mustImport(t, c, []byte(text), schemacache.ImportOptions{Pins: pins("1.0.0")})
	next := mustImport(t, c, []byte(strings.Replace(text, `"sensitive":false`, `"sensitive":true`, 1)), schemacache.ImportOptions{Pins: pins("1.1.0")})
	same := mustImport(t, c, []byte(text), schemacache.ImportOptions{Pins: pins("0.9.0")})
	if next.Size <= same.Size || next.Size > same.Size+1000 || same.Size > first.Size/3 || store.puts != 5 {
		t.Errorf("sizes %d, %d and %d, in %d objects", first.Size, next.Size, same.Size, store.puts)
	}
	state := g.State(p)
	want, _ := render(t, c, state, pins("1.0.0"))
	if got, report := render(t, schemacache.New(store, schemacache.Options{}), state, pins("0.9.0")); got != want || report.Fidelity != jsonstate.Exact {
		t.Errorf("a version with no pack of its own renders otherwise, as %s", report.Fidelity)
	}
}

func TestRenderReadsFewOfManyTypes(t *testing.T) {
	t.Parallel()
	var lines, instances []string
	for n := range 2000 {
		lines = append(lines, fmt.Sprintf("x_t%d: id an_attribute_that_only_this_type_has_%[1]d", n))
		instances = append(instances, fmt.Sprintf("x_t%d: an_attribute_that_only_this_type_has_%[1]d", n))
	}
	store := newStore()
	mustImport(t, schemacache.New(store, schemacache.Options{}), dump(official, lines...), pinned("1.0.0"))
	for count, gets := range map[int]int{1: 2, len(instances): len(store.objects)} {
		store.gets = 0
		_, report := render(t, schemacache.New(store, schemacache.Options{}), stateOf(official, instances[:count]...), pinned("1.0.0").Pins)
		if report.Fidelity != jsonstate.Exact || store.gets != gets || len(store.objects) < 5 {
			t.Errorf("%d types: %s, after reading %d of %d objects", count, report.Fidelity, store.gets, len(store.objects))
		}
	}
}

func TestRacingImportsAgree(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store, open := newStore(), make(chan struct{})
		store.before = func(context.Context) error { <-open; return nil }
		// Both find the version absent before either writes.
		var imports sync.WaitGroup
		for _, line := range []string{"x_a: a", "x_a: b"} {
			imports.Go(func() {
				_, err := schemacache.New(store, schemacache.Options{}).Import(t.Context(), dump(official, line), pinned("1.0.0"))
				if err != nil && !errors.Is(err, schemacache.ErrConflict) {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		close(open)
		imports.Wait()
		c, exact := schemacache.New(store, schemacache.Options{}), 0
		for _, line := range []string{"x_a: a", "x_a: b"} {
			if _, report := render(t, c, stateOf(official, line), pinned("1.0.0").Pins); report.Fidelity == jsonstate.Exact {
				exact++
			}
		}
		if entries, err := c.List(t.Context()); err != nil || len(entries) != 1 || exact != 1 {
			t.Errorf("%d of the two schemas are in force, and the list is %v (%v)", exact, entries, err)
		}
	})
}

const lockFile = `# A comment.
provider "registry.terraform.io/hashicorp/x" {
  version     = "1.2.3"
  constraints = "~> 1.0"
  hashes      = ["h1:abc="]
}

provider "Example.com/A/b" { version = "2.0.0-beta1" }

module "later" {}
`

func TestParseLockFile(t *testing.T) {
	t.Parallel()
	want := schemacache.LockFile{
		Pins:   schemacache.Pins{official: "1.2.3", "example.com/a/b": "2.0.0-beta1"},
		Hashes: map[string][]string{official: {"h1:abc="}, "example.com/a/b": nil},
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(lockFile)
	for _, text := range []string{lockFile, "\ufeff" + lockFile, utf16, strings.ReplaceAll(lockFile, "\n", "\r\n"), strings.ReplaceAll("# A comment.\n"+lockFile, "\n", "\r")} {
		got, err := schemacache.ParseLockFile([]byte(text))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%.10q: %v\n%s", text, err, diff)
		}
	}
	for text, want := range map[string]string{
		`{"hunter2": 1}`:                                          "line 1",
		"\nprovider \"x\" {}":                                     "line 2",
		"#\n<<<<<<< hunter2\n":                                    "line 2 of the lock file: there is a merge conflict",
		"terraform {\n}\n":                                        "locks no provider",
		`provider "x" { version = 1 }`:                            "quoted string",
		`provider "x" { version = "${1e9999}" }`:                  "quoted string",
		strings.Replace(lockFile, `"h1:abc="`, "hunter2", 1):      "line 2 of the lock file: the hashes must be",
		`provider "x" { version = "new" }`:                        "not one version",
		"a = " + strings.Repeat("[", 20_000):                      "nested",
		strings.Repeat("#\n", 3<<20):                              "limit",
		lockFile + strings.ReplaceAll(lockFile, "1.2.3", "1.2.4"): "pinned to both",
	} {
		_, err := schemacache.ParseLockFile([]byte(text))
		if !errors.Is(err, schemacache.ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40s: got %v, want %q", text, err, want)
		}
	}
}
