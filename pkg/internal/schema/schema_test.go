package schema

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/fixtures/statetest"
)

func dumpOf(block string) []byte {
	return []byte(`{"format_version":"1.0","provider_schemas":{"x":{"resource_schemas":{"x_a":{"version":3,"block":` + block + `}}}}}`)
}

// Stored caches depend on these bytes. docs/reference/storage.md describes the format.
func TestRecordFormat(t *testing.T) {
	t.Parallel()
	dump, err := ParseDump(dumpOf(`{"attributes":{"z":{"type":["list","string"]},"id":{"type":"string","sensitive":true},"a":{"type":["list","string"]}}}`))
	if err != nil {
		t.Fatal(err)
	}
	got := hex.EncodeToString(dump["registry.terraform.io/hashicorp/x"][Name{Managed, "x_a"}])
	if want := strings.ReplaceAll("03 0501 0903 01610a 02696403 017a0a", " ", ""); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDumpsThatAreRefused(t *testing.T) {
	t.Parallel()
	for dump, want := range map[string]string{
		`{"version":4}`:                                                              "terraform providers schema -json",
		`{"format_version":"1.0"}`:                                                   "terraform init",
		`{"provider_schemas":{"x"`:                                                   "truncated",
		`{"format_version":"2.0","provider_schemas":{"x":{}}}`:                       "newer",
		`{"provider_schemas":{"a/b/c/d":{}}}`:                                        "a/b/c/d is not a provider",
		string(dumpOf(`null`)):                                                       "x_a: the block is missing",
		string(dumpOf(`{"attributes":{"a":{"type":"text"}}}`)):                       "x_a: a: the type is not valid",
		string(dumpOf(`{"block_types":{"b":{"nesting_mode":"spiral","block":{}}}}`)): "x_a: b: the nesting mode",
	} {
		if _, err := ParseDump([]byte(dump)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", dump, err, want)
		}
	}
}

// FuzzSchema reads its input both as a dump and as a stored record.
func FuzzSchema(f *testing.F) {
	for seed := range uint64(8) {
		text := statetest.New(seed).Provider(1).Dump()
		dump, err := ParseDump(text)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text)
		for _, record := range dump[statetest.Address] {
			f.Add([]byte(record))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, err := Record(data).Schema(); err == nil && s.Type.Kind != Object {
			t.Fatalf("a record decoded to a %s", s.Type.Kind)
		}
		dump, _ := ParseDump(data)
		for _, records := range dump {
			for name, record := range records {
				s, err := record.Schema()
				if err != nil || !bytes.Equal(s.Record(), record) {
					t.Fatalf("the record of %s does not survive decoding: %v", name.Type, err)
				}
			}
		}
	})
}
