package catalog_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/blobstore/blobtest"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
)

const aws, rawState, jsonState = "registry.terraform.io/hashicorp/aws", `{"serial":7}`, `{"format_version":"1.0"}`

var (
	must       = ledgertest.Must
	prod       = events.Workspace{Org: "acme", Name: "prod"}
	missingAWS = jsonstate.Missing{Provider: aws, Fidelity: jsonstate.Partial}
)

type fixture struct {
	*catalog.Catalog
	t      *testing.T
	faults *blobtest.Faulty
	blobs  *blobstore.Store
}

func newFixture(t *testing.T) fixture {
	faults := &blobtest.Faulty{Backend: blobstore.NewFolder(t.TempDir())}
	blobs := blobstore.New(faults)
	return fixture{catalog.New(blobs), t, faults, blobs}
}

// storeVersion stores a live version with its raw state, JSON state, want and receipt.
func (f fixture) storeVersion(ws events.Workspace, id string) record.Version {
	f.t.Helper()
	ctx, raw := f.t.Context(), ledgertest.Spool(f.t, []byte(rawState))
	v := record.Version{Workspace: ws, ID: id, Number: 1, Serial: 7, Time: time.Unix(1, 0).UTC(), Size: raw.Size(), SHA256: raw.SHA256()}
	must(f.t, errors.Join(
		f.CreateRaw(ctx, v, raw), f.PutVersion(ctx, v), f.storeRender(v),
		f.SetWants(ctx, v, []jsonstate.Missing{missingAWS}, nil), f.PutReceipt(ctx, v, record.Receipt{}),
	))
	return v
}

func (f fixture) storeRender(v record.Version) error {
	doc := ledgertest.Spool(f.t, []byte(jsonState))
	result := record.Render{Fidelity: jsonstate.Partial, Missing: []jsonstate.Missing{missingAWS}, Size: doc.Size(), SHA256: doc.SHA256()}
	return f.PutRender(f.t.Context(), v, result, &jsonstate.Report{Resources: 3}, doc)
}

func (f fixture) keys() []string {
	f.t.Helper()
	keys, err := f.blobs.List(f.t.Context(), "")
	must(f.t, err)
	return keys
}

func collect[T any](items iter.Seq2[T, error]) (all []T, err error) {
	for item, err := range items {
		if err != nil {
			return all, err
		}
		all = append(all, item)
	}
	return all, nil
}

// wantListing checks a whole listing, its resumption after each item, and that it reports a failure of any blob call.
func wantListing[T any](f fixture, want []T, list func(after *T) iter.Seq2[T, error]) {
	f.t.Helper()
	for call := int64(0); ; call++ {
		f.faults.Inject(blobtest.Fault{Skip: call})
		got, err := collect(list(nil))
		if !f.faults.Heal() {
			must(f.t, err)
			equal(f.t, "the listing", got, want)
			break
		}
		wantError(f.t, "a listing with a failed call", err, blobtest.ErrInjected)
	}
	for i := range want {
		got, err := collect(list(&want[i]))
		must(f.t, err)
		equal(f.t, "a resumed listing", slices.Concat(want[:i+1], got), want)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// These keys are the released format, which docs/reference/storage.md describes.
func TestLayout(t *testing.T) {
	t.Parallel()
	f, ctx, ws := newFixture(t), t.Context(), events.Workspace{Org: "Acme", Name: "prodEU"}
	f.storeVersion(ws, "sv-A")
	must(t, errors.Join(
		f.SetIdentity(ctx, "id"), f.SetPins(ctx, ws, nil), f.PutTombstone(ctx, record.Version{Workspace: ws, ID: "sv-B"}),
		f.PutFailure(ctx, record.Failure{ID: "e-C", Stage: record.StageIngest}, []byte("event")),
	))
	equal(t, "the keys", f.keys(), []string{
		"deleted/!acme/prod!e!u/sv-!b.json",
		"failed-events/e-!c",
		"failed/e-!c.json",
		"statemill.json",
		"wanted/aws/registry.terraform.io%2Fhashicorp%2Faws/any/!acme/prod!e!u/sv-!a.partial.1",
		"workspaces/!acme/prod!e!u/index/7ffffffffff0bdbf.fffffffffffffff8.live.sv-!a",
		"workspaces/!acme/prod!e!u/json/sv-!a.zst",
		"workspaces/!acme/prod!e!u/pins.json",
		"workspaces/!acme/prod!e!u/raw/sv-!a.zst",
		"workspaces/!acme/prod!e!u/receipts/sv-!a.json",
		"workspaces/!acme/prod!e!u/versions/sv-!a.json",
	})
	identity, err := f.blobs.Get(ctx, "statemill.json")
	must(t, err)
	equal(t, "statemill.json", string(identity), `{"format":1,"value":{"id":"id"},"crc32":"f78ab2ba"}`)
}

func TestWorkspacesAreListedInKeyOrder(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	want := []events.Workspace{{Org: "A", Name: "z"}, {Org: "a-b", Name: "x"}, {Org: "a", Name: "X"}, {Org: "a", Name: "x-y"}, {Org: "a", Name: "x"}, {Org: "b", Name: "a"}}
	for _, ws := range want {
		must(t, f.SetPins(t.Context(), ws, nil))
	}
	must(t, f.blobs.Put(t.Context(), "workspaces/README", nil))
	wantListing(f, want, func(after *events.Workspace) iter.Seq2[events.Workspace, error] {
		if after == nil {
			after = &events.Workspace{}
		}
		return f.Workspaces(t.Context(), *after)
	})
}

func TestVersionsAreListedByTimeAndThenBySerial(t *testing.T) {
	t.Parallel()
	f, at := newFixture(t), time.Unix(1000, 0).UTC()
	want := []record.Version{
		{Workspace: prod, ID: "b", Number: 1, Serial: 1, Time: at.Add(time.Microsecond)},
		{Workspace: prod, ID: "C", Serial: 16, Time: at},
		{Workspace: prod, ID: "c", Serial: 9, Time: at},
		{Workspace: prod, ID: "a", Serial: 99, Time: time.Unix(0, 0).UTC()},
	}
	// Two interrupted writes each leave a catalog entry. One of them is retried below, with another time.
	for _, id := range []string{"never-retried", "a"} {
		f.faults.Inject(blobtest.Fault{Match: "Write workspaces/acme/prod/versions/"})
		wantError(t, "the interrupted write", f.PutVersion(t.Context(), record.Version{Workspace: prod, ID: id, Time: at}), blobtest.ErrInjected)
	}
	for _, v := range want {
		must(t, f.PutVersion(t.Context(), v))
	}
	// A stored record never changes.
	must(t, f.PutVersion(t.Context(), record.Version{Workspace: prod, ID: "b", Time: at}))
	wantListing(f, want, func(after *record.Version) iter.Seq2[record.Version, error] {
		position := ""
		if after != nil {
			position = catalog.Position(*after)
		}
		return iters.Map(f.Versions(t.Context(), prod, position), func(v catalog.Listed) (*record.Version, error) { return &v.Version, v.Damage })
	})
}

func TestFailuresAreListedByID(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	want := []record.Failure{{ID: "e-A", Stage: record.StageIngest}, {ID: "e-a", Stage: record.StageIngest}, {ID: "r-a", Stage: record.StageRender}}
	for _, failure := range want {
		must(t, f.PutFailure(t.Context(), failure, []byte("event")))
	}
	want[0].EventSHA256 = fmt.Sprintf("%x", sha256.Sum256([]byte("event")))
	want[1].EventSHA256 = want[0].EventSHA256
	wantListing(f, want, func(after *record.Failure) iter.Seq2[record.Failure, error] {
		if after == nil {
			after = &record.Failure{}
		}
		return f.Failures(t.Context(), after.ID)
	})
	for _, failure := range want {
		must(t, f.DeleteFailure(t.Context(), failure.ID))
	}
	equal(t, "the keys after deleting them", f.keys(), nil)
}

func TestAnUnknownOrInvalidIDFindsNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.storeVersion(prod, "V")
	for _, id := range []string{"v", "!v", "", "../pins"} {
		v, versionErr := f.Version(t.Context(), prod, id)
		tombstone, tombstoneErr := f.Tombstone(t.Context(), prod, id)
		failure, failureErr := f.Failure(t.Context(), id)
		if err := errors.Join(versionErr, tombstoneErr, failureErr); err != nil || v != nil || tombstone != nil || failure != nil {
			t.Errorf("%q: got %v, %v, %v, %v", id, v, tombstone, failure, err)
		}
	}
}

func TestANewerFormatIsRefusedAndIsNotDamage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	must(t, f.blobs.Put(t.Context(), "statemill.json", []byte(`{"format":99,"value":{"id":"id"}}`)))
	if _, err := f.Identity(t.Context()); err == nil || catalog.IsDamage(err) || !strings.Contains(err.Error(), "statemill.json") {
		t.Errorf("got %v", err)
	}
}

func TestATombstoneKeepsAVersionDeletedUntilItIsCleared(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	v := f.storeVersion(prod, "v-1")
	must(t, f.PutTombstone(ctx, v))
	listed, err := collect(f.Versions(ctx, prod, ""))
	must(t, err)
	equal(t, "the versions", listed, nil)
	tombstone, err := f.Tombstone(ctx, prod, v.ID)
	must(t, err)
	equal(t, "the tombstone", tombstone, &v)

	must(t, f.Erase(ctx, v, []catalog.Entry{{Position: catalog.Position(v)}}))
	wantError(t, "storing the record", f.PutVersion(ctx, v), catalog.ErrDeleted)
	wantError(t, "storing a render", f.storeRender(v), catalog.ErrDeleted)
	_, err = f.ReadRaw(ctx, v)
	wantError(t, "reading the raw state", err, catalog.ErrDeleted)
	equal(t, "the keys", f.keys(), []string{"deleted/acme/prod/v-1.json"})

	must(t, f.ClearTombstone(ctx, v))
	must(t, f.PutVersion(ctx, v))
	f.faults.Inject(blobtest.Fault{Match: "Delete "})
	must(t, f.ClearTombstone(ctx, v)) // Deleting a missing key would leave a marker in a versioned bucket.
}

func TestWants(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t), t.Context()
	live := record.Version{Workspace: prod, ID: "v-A", Number: 1, Time: time.Unix(5, 0).UTC(), Pins: map[string]string{aws: "6.0.0-RC1"}}
	history := record.Version{Workspace: prod, ID: "h-1", Time: live.Time}
	pinned := jsonstate.Missing{Provider: aws, Version: "6.0.0-RC1", Fidelity: jsonstate.Inferred}
	null := jsonstate.Missing{Provider: "registry.terraform.io/hashicorp/null", Fidelity: jsonstate.Partial}
	tooLong := jsonstate.Missing{Provider: strings.Repeat("x", 256), Fidelity: jsonstate.Partial}
	must(t, f.SetWants(ctx, live, []jsonstate.Missing{pinned, null, tooLong}, nil))
	must(t, f.SetWants(ctx, history, []jsonstate.Missing{missingAWS}, nil))
	wantWants := func(name string, want ...api.Want) {
		t.Helper()
		wantListing(f, want, func(after *api.Want) iter.Seq2[api.Want, error] {
			if after == nil {
				return f.Wants(ctx, name, "")
			}
			return f.Wants(ctx, name, after.Position)
		})
	}
	const awsDir = "wanted/aws/registry.terraform.io%2Fhashicorp%2Faws/"
	keys := map[jsonstate.Missing]string{
		pinned: awsDir + "6.0.0-!r!c1/acme/prod/v-!a.inferred.5",
		null:   "wanted/null/registry.terraform.io%2Fhashicorp%2Fnull/any/acme/prod/v-!a.partial.5",
	}
	ofLive := func(m jsonstate.Missing) api.Want {
		return api.Want{Missing: m, Workspace: prod, VersionID: live.ID, Arrived: live.Time, Position: keys[m]}
	}
	ofHistory := api.Want{Missing: missingAWS, Workspace: prod, VersionID: history.ID, Position: awsDir + "any/acme/prod/h-1.partial.0"}
	wantWants("", ofLive(pinned), ofHistory, ofLive(null))
	wantWants("null", ofLive(null))

	must(t, f.SetWants(ctx, live, []jsonstate.Missing{null}, []string{aws, null.Provider}))
	wantWants("", ofHistory, ofLive(null))

	// Only the live version has a record, so looking up the other drops its want.
	must(t, f.PutVersion(ctx, live))
	for want, version := range map[api.Want]*record.Version{ofLive(null): &live, ofHistory: nil} {
		got, err := f.VersionOfWant(ctx, want)
		must(t, err)
		equal(t, "the version of a want", got, version)
	}
	wantWants("", ofLive(null))
}
