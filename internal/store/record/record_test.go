package record_test

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// wantStoredAs checks both directions. In stored, TIME stands for the one time that the samples use.
func wantStoredAs[T any](t *testing.T, value T, stored string) {
	t.Helper()
	body := `{"format":1,"value":` + strings.ReplaceAll(stored, "TIME", `"2024-05-06T07:08:09Z"`)
	want := fmt.Sprintf(`%s,"crc32":"%08x"}`, body, crc32.ChecksumIEEE([]byte(body)))
	if got, err := record.Encode(value); err != nil || string(got) != want {
		t.Errorf("%T is encoded as\n%s, %v; want\n%s", value, got, err, want)
	}
	// The first release wrote no checksum.
	for _, data := range []string{want, body + "}"} {
		got, err := record.Decode[T]([]byte(data))
		if diff := cmp.Diff(value, got); err != nil || diff != "" {
			t.Errorf("decoding %s: %v (-want +got):\n%s", data, err, diff)
		}
	}
}

// Released versions have stored these names, so a change to any of them needs a new Format.
func TestStoredFieldNames(t *testing.T) {
	t.Parallel()
	at, ws := time.Date(2024, 5, 6, 7, 8, 9, 0, time.UTC), events.Workspace{Org: "acme", Name: "prod"}
	wantStoredAs(t, record.Head{
		Version: &record.Version{
			Workspace: ws, ID: "v-1", Number: 2, Serial: 3, Lineage: "l", Time: at, Size: 4, SHA256: "aa", MD5: "bb", Encrypted: true,
			Source: record.Source{Kind: record.FromEvent, ID: "s"}, RunID: "run-1", Pins: map[string]string{"p": "1.0.0"},
		},
		Lock: &record.Lock{ID: "a", Operation: "o", Info: "i", Who: "w", Version: "v", Created: at, Path: "p"},
	}, `{"version":{"workspace":"acme/prod","id":"v-1","number":2,"serial":3,"lineage":"l","time":TIME,"size":4,"sha256":"aa","md5":"bb",`+
		`"encrypted":true,"source":{"kind":"event","id":"s"},"run_id":"run-1","pins":{"p":"1.0.0"}},`+
		`"lock":{"ID":"a","Operation":"o","Info":"i","Who":"w","Version":"v","Created":TIME,"Path":"p"}}`)
	wantStoredAs(t, record.Render{
		Time: at, Fidelity: jsonstate.Partial, Reason: "r", Message: "m", Resources: 1, Size: 2, SHA256: "aa",
		Missing: []jsonstate.Missing{{Provider: "p", Version: "1.0.0", Fidelity: jsonstate.Inferred}},
	}, `{"time":TIME,"fidelity":"partial","reason":"r","message":"m","resources":1,`+
		`"missing":[{"provider":"p","version":"1.0.0","fidelity":"inferred"}],"size":2,"sha256":"aa"}`)
	wantStoredAs(t, record.Failure{ID: "f", Stage: record.StageRender, Workspace: ws, VersionID: "v-1", Reason: "r", Message: "m", Time: at},
		`{"id":"f","stage":"render","workspace":"acme/prod","version_id":"v-1","reason":"r","message":"m","time":TIME}`)
	wantStoredAs(t, record.Failure{ID: "f", Stage: record.StageIngest, Time: at}, `{"id":"f","stage":"ingest","reason":"","message":"","time":TIME}`)
	wantStoredAs(t, record.Receipt{Outcome: record.Published, Time: at, PlatformID: "sv-1", WithJSON: true, Note: "n"},
		`{"outcome":"published","time":TIME,"platform_id":"sv-1","with_json":true,"note":"n"}`)
	wantStoredAs(t, record.Cursor{
		Number: 1, Seq: 2, Last: record.Version{SHA256: "aa", Serial: 3, Lineage: "l"}.OnPlatform("sv-1"),
		Hold: &record.Hold{Reason: "r", Message: "m", Stopped: true, Since: at}, Owner: "w", LeaseEnd: at, InDoubt: true, Rebuilt: true,
	}, `{"number":1,"seq":2,"last":{"platform_id":"sv-1","sha256":"aa","serial":3,"lineage":"l"},`+
		`"hold":{"reason":"r","message":"m","stopped":true,"since":TIME},"owner":"w","lease_end":TIME,"in_doubt":true,"rebuilt":true}`)
	wantStoredAs(t, record.Token{Name: "ci", Grants: []record.Grant{{Role: "read", Workspaces: "acme/*"}}, Created: at, CreatedBy: "admin"},
		`{"name":"ci","grants":[{"role":"read","workspaces":"acme/*"}],"created":TIME,"created_by":"admin"}`)
	wantStoredAs(t, []record.SourceKind{record.FromBackend, record.FromEvent, record.FromAdopt, record.FromPlatform, record.FromDir, record.FromBucket},
		`["backend","event","adopt","platform","dir","bucket"]`)
	wantStoredAs(t, []record.Outcome{record.Published, record.Adopted, record.Skipped}, `["published","adopted","skipped"]`)
}

func TestDecodeTellsANewerFormatFromDamage(t *testing.T) {
	t.Parallel()
	for _, data := range []string{``, `{"format":1,"value":{`, `{"value":{}}`, `{"format":1,"value":"text"}`} {
		if _, err := record.Decode[record.Receipt]([]byte(data)); !errors.Is(err, record.ErrCorrupt) {
			t.Errorf("%s: got %v, want ErrCorrupt", data, err)
		}
	}
	for _, data := range []string{`{"format":99,"value":{}}`, `{"value":"another shape","format":99}`} {
		if _, err := record.Decode[record.Receipt]([]byte(data)); err == nil || !strings.Contains(err.Error(), "upgrade") {
			t.Errorf("%s: got %v, want advice to upgrade", data, err)
		}
	}
	if got, err := record.Decode[record.Receipt]([]byte(`{"format":1,"value":{"added_later":1,"note":"n"}}`)); err != nil || got.Note != "n" {
		t.Errorf("with an unknown field: got %+v, %v", got, err)
	}
}

func TestEveryFlippedBitAndEveryCutIsDamage(t *testing.T) {
	t.Parallel()
	data, err := record.Encode(record.Version{Workspace: events.Workspace{Org: "acme", Name: "prod"}, ID: "v-1", Number: 2, Serial: 3, SHA256: "aa"})
	if err != nil {
		t.Fatal(err)
	}
	for at := range data {
		damaged := [][]byte{data[:at]}
		for bit := range 8 {
			flipped := slices.Clone(data)
			flipped[at] ^= 1 << bit
			damaged = append(damaged, flipped)
		}
		for _, text := range damaged {
			if _, err := record.Decode[record.Version](text); !errors.Is(err, record.ErrCorrupt) {
				t.Errorf("%q: got %v, want ErrCorrupt", text, err)
			}
		}
	}
}

func TestValidID(t *testing.T) {
	t.Parallel()
	for id, want := range map[string]bool{
		record.NewID("v-"): true, "sv-Ab_9": true, strings.Repeat("a", 64): true,
		"": false, "-a": false, "a.b": false, "a/b": false, "a!b": false, "a\n": false, strings.Repeat("a", 65): false,
	} {
		if record.ValidID(id) != want {
			t.Errorf("ValidID(%q) = %t", id, !want)
		}
	}
}
