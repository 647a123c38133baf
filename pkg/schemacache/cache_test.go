package schemacache_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// memoryStore is a Store that counts what is asked of it.
type memoryStore struct {
	mu         sync.Mutex
	objects    map[string][]byte
	gets, puts int
	// before, if set, runs ahead of each Get or Put, and may fail it.
	before func(ctx context.Context) error
}

func newStore() *memoryStore { return &memoryStore{objects: map[string][]byte{}} }

func (s *memoryStore) hook(ctx context.Context) error {
	if s.before == nil {
		return nil
	}
	return s.before(ctx)
}

func (s *memoryStore) Get(ctx context.Context, key string) ([]byte, error) {
	if err := s.hook(ctx); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gets++
	if data, ok := s.objects[key]; ok {
		return slices.Clone(data), nil
	}
	return nil, fs.ErrNotExist
}

var validKey = regexp.MustCompile(`^schemas(/[a-z0-9!_-][a-z0-9._!-]*)+$`)

func (s *memoryStore) Put(ctx context.Context, key string, data []byte) error {
	if !validKey.MatchString(key) {
		return fmt.Errorf("the key %q is not allowed", key)
	}
	if err := s.hook(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.puts, s.objects[key] = s.puts+1, slices.Clone(data)
	return nil
}

func (s *memoryStore) List(_ context.Context, prefix string) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.objects)), func(key string) bool { return !strings.HasPrefix(key, prefix) }), nil
}

const (
	official = "registry.terraform.io/hashicorp/x"
	tofu     = "registry.opentofu.org/hashicorp/x"
)

// dump writes schemas from lines such as "x_a: id key! n#", where ! marks a sensitive string and
// # a number. A line that starts with "identity " gives an identity schema.
func dump(provider string, lines ...string) []byte {
	type object = map[string]any
	resources, identities := object{}, object{}
	for _, line := range lines {
		name, names, _ := strings.Cut(line, ":")
		attributes := object{}
		for attribute := range strings.FieldsSeq(names) {
			typ := "string"
			if strings.HasSuffix(attribute, "#") {
				typ = "number"
			}
			attributes[strings.TrimRight(attribute, "!#")] = object{"type": typ, "sensitive": strings.HasSuffix(attribute, "!")}
		}
		if name, ok := strings.CutPrefix(name, "identity "); ok {
			identities[name] = object{"attributes": attributes}
		} else {
			resources[name] = object{"block": object{"attributes": attributes}}
		}
	}
	text, _ := json.Marshal(object{"provider_schemas": object{provider: object{"resource_schemas": resources, "resource_identity_schemas": identities}}})
	return text
}

// stateOf writes a state from lines such as "x_a: id key", one for each instance. Every value is "v".
func stateOf(provider string, lines ...string) []byte {
	var resources []map[string]any
	for i, line := range lines {
		name, names, _ := strings.Cut(line, ":")
		attributes := map[string]string{}
		for attribute := range strings.FieldsSeq(names) {
			attributes[attribute] = "v"
		}
		resources = append(resources, map[string]any{
			"mode": "managed", "type": name, "name": fmt.Sprint("r", i), "provider": fmt.Sprintf("provider[%q]", provider),
			"instances": []any{map[string]any{"attributes": attributes}},
		})
	}
	text, _ := json.Marshal(map[string]any{"version": 4, "resources": resources})
	return text
}

func pinned(version string) schemacache.ImportOptions {
	return schemacache.ImportOptions{Pins: schemacache.Pins{official: version, tofu: version}}
}

func mustImport(tb testing.TB, c *schemacache.Cache, text []byte, opts schemacache.ImportOptions) schemacache.Entry {
	tb.Helper()
	entries, err := c.Import(tb.Context(), text, opts)
	if err != nil || len(entries) != 1 {
		tb.Fatalf("imported %v: %v", entries, err)
	}
	return entries[0]
}

func render(tb testing.TB, c *schemacache.Cache, state []byte, pins schemacache.Pins) (string, *jsonstate.Report) {
	tb.Helper()
	var out strings.Builder
	report, err := c.Render(tb.Context(), &out, state, schemacache.RenderOptions{Pins: pins})
	if err != nil {
		tb.Fatal(err)
	}
	return out.String(), report
}

func TestImportByAnotherProcessIsSeenAtOnce(t *testing.T) {
	t.Parallel()
	store := newStore()
	reader, writer := schemacache.New(store, schemacache.Options{}), schemacache.New(store, schemacache.Options{})
	state, pins := stateOf(official, "x_a: id"), schemacache.Pins{"x": "1.0.0"}
	if _, report := render(t, reader, state, pins); report.Fidelity != jsonstate.Partial {
		t.Errorf("with nothing cached: %s", report.Fidelity)
	}
	mustImport(t, writer, dump(official, "x_a: id"), pinned("1.0.0"))
	if _, report := render(t, reader, state, pins); report.Fidelity != jsonstate.Exact {
		t.Errorf("after an import: %s", report.Fidelity)
	}
	mustImport(t, writer, dump(official, "x_a: id!"), schemacache.ImportOptions{Pins: pins, Replace: true})
	if document, _ := render(t, reader, state, pins); !strings.Contains(document, `"sensitive_values":{"id":true}`) {
		t.Errorf("after a replacement: %s", document)
	}
}

func TestMemoryBound(t *testing.T) {
	t.Parallel()
	for maxBytes, want := range map[int64][]int{1: {2, 2}, 1 << 20: {2, 0}} {
		store := newStore()
		mustImport(t, schemacache.New(store, schemacache.Options{}), dump(official, "x_a: a", "x_b: b"), pinned("1.0.0"))
		c := schemacache.New(store, schemacache.Options{MaxBytes: maxBytes})
		var reads []int
		for range 2 {
			store.gets = 0
			render(t, c, stateOf(official, "x_a: a", "x_b: b"), nil)
			reads = append(reads, store.gets)
		}
		if !slices.Equal(reads, want) {
			t.Errorf("with %d bytes, two renders made %v reads, want %v", maxBytes, reads, want)
		}
	}
}

func TestConcurrentMissesShareOneRead(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := newStore()
		mustImport(t, schemacache.New(store, schemacache.Options{}), dump(official, "x_a: id"), pinned("1.0.0"))
		c, open := schemacache.New(store, schemacache.Options{}), make(chan struct{})
		store.gets, store.before = 0, func(ctx context.Context) error {
			select {
			case <-open:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		var renders sync.WaitGroup
		start := func(ctx context.Context, want error) {
			renders.Go(func() {
				if _, err := c.Render(ctx, io.Discard, stateOf(official, "x_a: id"), schemacache.RenderOptions{}); !errors.Is(err, want) {
					t.Errorf("got %v, want %v", err, want)
				}
			})
			synctest.Wait()
		}
		// The first caller gives up, which must not fail those that were waiting for it.
		first, cancel := context.WithCancel(t.Context())
		start(first, context.Canceled)
		for range 8 {
			start(t.Context(), nil)
		}
		cancel()
		synctest.Wait()
		close(open)
		renders.Wait()
		if store.gets != 2 {
			t.Errorf("an index and a pack took %d reads", store.gets)
		}
	})
}

func TestDamageIsReportedAndRepaired(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"/index/", "/packs/"} {
		store, text, state := newStore(), dump(official, "x_a: id!"), stateOf(official, "x_a: id")
		mustImport(t, schemacache.New(store, schemacache.Options{}), text, pinned("1.0.0"))
		for key, object := range store.objects {
			if strings.Contains(key, kind) {
				object[len(object)-5] ^= 1
			}
		}
		c := schemacache.New(store, schemacache.Options{})
		var out strings.Builder
		_, err := c.Render(t.Context(), &out, state, schemacache.RenderOptions{})
		if _, refused := errors.AsType[*jsonstate.Error](err); err == nil || refused || out.Len() > 0 || !strings.Contains(err.Error(), "--replace") {
			t.Errorf("damage in %s gives %#v and %q", kind, err, &out)
		}
		mustImport(t, c, text, schemacache.ImportOptions{Pins: pinned("1.0.0").Pins, Replace: true})
		if document, _ := render(t, c, state, nil); !strings.Contains(document, `{"id":true}`) {
			t.Errorf("after repairing %s: %s", kind, document)
		}
	}
}

func TestVerifyFindsDamageThatMemoryHides(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"/index/", "/packs/"} {
		store := newStore()
		c := schemacache.New(store, schemacache.Options{})
		mustImport(t, c, dump(official, "x_a: id"), pinned("1.0.0"))
		render(t, c, stateOf(official, "x_a: id"), nil)
		if damage, err := c.Verify(t.Context()); damage != nil || err != nil {
			t.Fatalf("an undamaged cache gives %v and %v", damage, err)
		}
		for key, object := range store.objects {
			if strings.Contains(key, kind) {
				object[len(object)-5] ^= 1
			}
		}
		if damage, err := c.Verify(t.Context()); err != nil || len(damage) != 1 || !strings.Contains(damage[0].Error(), kind) {
			t.Errorf("damage in %s gives %v and %v", kind, damage, err)
		}
		store.before = func(context.Context) error { return fs.ErrPermission }
		if damage, err := c.Verify(t.Context()); damage != nil || !errors.Is(err, fs.ErrPermission) {
			t.Errorf("a failing store gives %v and %v", damage, err)
		}
	}
}

func TestList(t *testing.T) {
	t.Parallel()
	store := newStore()
	c := schemacache.New(store, schemacache.Options{})
	const odd = "bücher.example:8443/a/x"
	for _, version := range []string{"10.0.0", "2.0.0-rc1", "2.0.0", "2.0.0-RC1+b"} {
		mustImport(t, c, dump(official, "x_a: id", "identity x_a: id"), pinned(version))
	}
	mustImport(t, c, dump(odd, "x_a: a", "x_b: b"), schemacache.ImportOptions{Pins: schemacache.Pins{odd: "v1.2"}, Source: "a test"})
	var stored, sizes int64
	for _, object := range store.objects {
		stored += int64(len(object))
	}
	store.objects["schemas/v1/index/x/Thumbs.db"] = nil
	entries, err := c.List(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, e := range entries {
		got, sizes = append(got, fmt.Sprint(e.Provider, " ", e.Version, " ", e.Types, e.Source)), sizes+e.Size
	}
	want := []string{odd + " 1.2.0 2a test", official + " 2.0.0-RC1+b 1", official + " 2.0.0-rc1 1", official + " 2.0.0 1", official + " 10.0.0 1"}
	if diff := cmp.Diff(want, got); diff != "" || sizes != stored {
		t.Errorf("sizes add up to %d of %d bytes\n%s", sizes, stored, diff)
	}
}
