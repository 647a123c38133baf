package inventory_test

import (
	"bytes"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/query/inventory"
	"github.com/statemill/statemill/internal/store/blobstore/blobtest"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/register"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

var workspaceCount = flag.Int("workspaces", 6, "the workspaces that are indexed when a release arrives")

func (f *fixture) upload(version string, dump []byte) {
	f.t.Helper()
	_, err := f.Client.ImportSchemas(f.t.Context(), dump, replacing(version))
	must(f.t, err)
}

func (f *fixture) deleteSchema(version string) {
	f.t.Helper()
	must(f.t, f.Client.DeleteSchema(f.t.Context(), provider, version))
}

// awaitSweep waits until render has queued all that a number of cached releases call for, and all is rendered and indexed.
func (f *fixture) awaitSweep(releases int) {
	type progress struct {
		All map[string][]schemacache.Revision `json:"all"`
	}
	ledgertest.Eventually(f.t, "the sweep has ended", func() bool {
		p, _, err := register.New[progress](f.Ledger.Registers, "schemas").Get(f.t.Context())
		return err == nil && len(p.All["cloud"]) == releases
	})
	f.Settle(f.t)
	f.await(f.indexed)
}

// watchStates returns a function that reports whether a raw state whose ID has a prefix has been read since.
func (f *fixture) watchStates(prefix string) (wasRead func() bool) {
	passes := make(chan struct{})
	close(passes)
	f.Faults.Inject(blobtest.Fault{Match: "/raw/" + prefix, Stall: passes})
	return f.Faults.Heal
}

func TestAReleaseThatChangesNoTypeInUseReadsNoState(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	// Every state lacks the zone, so each also wants a better schema.
	f.importSchema("1.0.0", "zone", "")
	f.StartRenderer(t)
	for n := range *workspaceCount {
		f.push(events.Workspace{Org: "acme", Name: fmt.Sprint("w", n)}, one(1, vm{Name: "a", ID: "vm-1", Note: secret}))
	}
	f.awaitSweep(1)
	all := fmt.Sprint(*workspaceCount)
	const fits = "SELECT version, fits, count(*) FROM providers GROUP BY 1, 2"

	wasRead := f.watchStates("")
	withAnotherType := bytes.Replace(schemaDump("zone", ""), []byte(`"cloud_vm"`), []byte(`"cloud_disk":{"block":{}},"cloud_vm"`), 1)
	f.upload("2.0.0", withAnotherType)
	if found := f.find(everywhere, api.Search{ID: "vm-1"}); len(found) != *workspaceCount {
		t.Errorf("found %d", len(found))
	}
	f.awaitSweep(2)
	f.expect(fits, "2.0.0 [2.0.0,1.0.0] "+all)

	f.StopIndex()
	f.importSchema("3.0.0", "zone", "")
	f.startIndex()
	f.awaitSweep(3)
	f.expect(fits, "3.0.0 [3.0.0,2.0.0,1.0.0] "+all)
	if wasRead() {
		t.Error("a state was read")
	}

	wasRead = f.watchStates("")
	f.upload("4.0.0", schemaDump("", ""))
	f.awaitSweep(4)
	f.expect(fits, "4.0.0 [4.0.0] "+all)
	if missing, err := f.Catalog.MissingSchemas(t.Context(), everywhere); !wasRead() || len(missing) > 0 || err != nil {
		t.Errorf("a release that fits better was not used: %v, %v", missing, err)
	}
}

func (f *fixture) pushPinned(ws events.Workspace, version string, raw []byte) {
	f.t.Helper()
	_, err := f.Client.Persist(f.t.Context(), events.Persist{Workspace: ws, State: raw, Providers: map[string]string{provider: version}})
	must(f.t, err)
}

func TestAChangeOfSchemasReachesAnExactVersionWithNoQuestion(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"1.0.0", "2.0.0"} {
		f := newCloud(t)
		f.pushPinned(prod, "1.0.0", one(1, vm{Name: "a", ID: "vm-1", Note: secret}))
		f.expectOnDisk(secret, true)
		f.upload(version, schemaDump("", "note"))
		ledgertest.Eventually(t, "what "+version+" marks is hidden", func() bool { return !bytes.Contains(f.onDisk(), []byte(secret)) })
		f.expect("SELECT fidelity FROM workspaces", "exact")
	}
	f := newCloud(t)
	f.pushPinned(prod, "1.0.0", one(1, vm{Name: "a", ID: "vm-1", Note: secret}))
	f.expectOnDisk(secret, true)
	f.deleteSchema("1.0.0")
	ledgertest.Eventually(t, "what no schema describes is hidden", func() bool { return !bytes.Contains(f.onDisk(), []byte(secret)) })
}

func TestAReleaseThatMarksNothingNewLeavesExactHistoryUnread(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.importSchema("1.0.0", "dropped", "")
	must(t, f.Client.SetPins(t.Context(), prod, schemacache.Pins{provider: "1.0.0"}))
	old := f.push(prod, one(1, vm{Name: "a", ID: "vm-1"}))
	f.await(f.indexed)
	f.push(prod, one(2, vm{Name: "a", ID: "vm-2"}))
	f.expect("SELECT fits FROM providers", "[1.0.0]")
	wasRead := f.watchStates(strings.ToLower(old))
	f.upload("2.0.0", schemaDump("", ""))
	f.expect("SELECT fits FROM providers", "[1.0.0,2.0.0]")
	if wasRead() {
		t.Error("the older version was read")
	}
	wasRead = f.watchStates(strings.ToLower(old))
	f.upload("3.0.0", schemaDump("", "id"))
	if f.expect("SELECT count(*), count(id) FROM resource_history", "2 0"); !wasRead() {
		t.Error("the older version was not read for a new mark")
	}
}

func TestAPinnedReleaseChangesTheFidelityWhenItComesAndGoes(t *testing.T) {
	t.Parallel()
	f := newCloud(t)
	f.pushPinned(prod, "2.0.0", one(1, vm{Name: "a", ID: "vm-1"}))
	const query = "SELECT fidelity, guess, fits FROM workspaces, providers"
	f.expect(query, "inferred 0 [2.0.0]")
	f.importSchema("2.0.0", "", "")
	f.expect(query, "exact 0 [2.0.0]")
	f.deleteSchema("2.0.0")
	f.expect(query, "inferred 0 [2.0.0]")
	f.deleteSchema("1.0.0")
	f.expect(query, "partial 0 [2.0.0]")
}

func TestAWorkspacePinIsAGuessWithADate(t *testing.T) {
	t.Parallel()
	f, before := newFixture(t), time.Now().UTC().Format(time.DateTime)
	f.importSchema("1.0.0", "dropped", "")
	f.importSchema("2.0.0", "", "")
	f.importSchema("3.0.0", "zone", "")
	must(t, f.Client.SetPins(t.Context(), prod, schemacache.Pins{provider: "1.0.0"}))
	query := "SELECT version, chosen, guess, fits, pinned, pin_source, pin_time >= '" + before + "' FROM providers"
	f.push(prod, one(1, vm{Name: "a", ID: "vm-1"}))
	f.expect(query, "1.0.0 pinned 1 [1.0.0,2.0.0] 1.0.0 workspace 1")

	// The pin fits two of the three instances, and so did not write this.
	upgraded := state{Serial: 2, VMs: []vm{{Name: "a", ID: "vm-1"}, {Name: "b"}, {Name: "c"}}}.bytes()
	f.push(prod, bytes.Replace(upgraded, []byte(`"id":`), []byte(`"zone":"a","id":`), 1))
	f.expect(query, "3.0.0 inferred 1 [3.0.0] 1.0.0 workspace 1")
}

func TestOpenTofusProvidersAreListedWithTheirTwins(t *testing.T) {
	t.Parallel()
	const terraform, tofu = "registry.terraform.io/acme/cloud", "registry.opentofu.org/acme/cloud"
	f := newFixture(t)
	at := func(address string, text []byte) []byte {
		return bytes.ReplaceAll(text, []byte(provider), []byte(address))
	}
	for _, version := range []string{"3.4.3", "3.9.0"} {
		_, err := f.Client.ImportSchemas(t.Context(), at(terraform, schemaDump("", "")), schemacache.ImportOptions{Pins: schemacache.Pins{terraform: version}})
		must(t, err)
	}
	f.push(prod, at(terraform, one(1, vm{Name: "a", ID: "vm-1"})))
	f.push(staging, at(tofu, one(1, vm{Name: "a", ID: "vm-2"})))
	f.expect("SELECT common_address, fits, count(*) FROM providers GROUP BY 1, 2", terraform+" [3.9.0,3.4.3] 2")
	for _, address := range []string{terraform, tofu} {
		usage, err := f.indexed.Usage(t.Context(), everywhere, &inventory.Use{Kind: inventory.UsesProvider, Name: address, Version: "3.4.3"})
		if err != nil || !slices.Equal(usage.Workspaces, []events.Workspace{prod, staging}) || len(usage.Guesses) != 2 {
			t.Errorf("%s 3.4.3 is used by %+v: %v", address, usage, err)
		}
		if found := f.find(everywhere, api.Search{Provider: address}); len(found) != 2 {
			t.Errorf("%s finds %q", address, found)
		}
	}
}
