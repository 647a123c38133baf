package maintenance_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"filippo.io/age"
	"github.com/nats-io/nats.go"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/pipeline/maintenance"
	"github.com/statemill/statemill/internal/store/blobstore/blobtest"
	"github.com/statemill/statemill/internal/store/blobstore/keyring"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/queue"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/streams"
	"github.com/statemill/statemill/pkg/jsonstate"
)

func newKey(t *testing.T) *age.X25519Identity {
	key, err := age.GenerateX25519Identity()
	must(t, err)
	return key
}

// withKeys is another process on the same storage.
func (f fixture) withKeys(keys ...*age.X25519Identity) fixture {
	env := *f.Env
	env.Catalog = catalog.NewEncrypted(f.Blobs, keys)
	env.Catalog.KeyDelay = f.Catalog.KeyDelay
	f.Env = &env
	return f
}

func (f fixture) rekey() (last api.Rekeyed, left []string, _ error) {
	for progress, err := range maintenance.Rekey(f.t.Context(), f.Ledger, f.Catalog) {
		if err != nil {
			return last, left, err
		}
		last, left = progress, append(left, progress.Left...)
	}
	return last, left, nil
}

func (f fixture) keyUses() []api.KeyUse {
	f.t.Helper()
	results, err := iters.Collect(f.verifier().Verify(f.t.Context()))
	must(f.t, err)
	return results[len(results)-1].Keys
}

func TestRekeyResumesAndVerifySaysWhichKeysAreNeeded(t *testing.T) {
	t.Parallel()
	plain, old, fresh := newFixture(t), newKey(t), newKey(t)
	v := plain.addLive(1)
	plain.addRender(v)
	plain.addLive(2)
	plain.addRefusedEvent(pastTime)
	must(t, plain.Catalog.CreateWebhook(t.Context(), record.Webhook{Name: "hook", Secret: "secret"}))
	// This event was refused because its sender had encrypted it.
	theirs := record.Failure{ID: "theirs", Stage: record.StageIngest}
	must(t, plain.Catalog.PutFailure(t.Context(), theirs, []byte("age-encryption.org/v1\n-> statemill-key "+newKey(t).Recipient().String()+"\n\n--- "+strings.Repeat("A", 43)+"\n")))
	plain.wantNoFindings()
	if _, _, err := plain.rekey(); !errors.Is(err, maintenance.ErrNoKey) {
		t.Errorf("with no key: %v", err)
	}

	first := plain.withKeys(old)
	first.Faults.Inject(blobtest.Fault{Match: "Scan webhooks/", Stop: true})
	if _, _, err := first.rekey(); !errors.Is(err, blobtest.ErrInjected) {
		t.Fatalf("the rekey was not interrupted: %v", err)
	}
	first.Faults.Heal()
	oldName, freshName := old.Recipient().String(), fresh.Recipient().String()
	equal(t, "the keys", first.keyUses(), []api.KeyUse{{Blobs: 3}, {Key: oldName, Blobs: 3, Current: true}})
	// This process began before the store was encrypted.
	if err := plain.Catalog.CreateWebhook(t.Context(), record.Webhook{Name: "late"}); !errors.Is(err, keyring.ErrMissing) {
		t.Errorf("a write with no key: %v", err)
	}

	// Until a rekey, a process writes what those without its new key can read.
	second := plain.withKeys(fresh, old)
	second.addLive(3)
	equal(t, "the keys", first.keyUses(), []api.KeyUse{{Blobs: 3}, {Key: oldName, Blobs: 4, Current: true}})
	second.Faults.Inject(blobtest.Fault{Match: "Scan webhooks/", Stop: true})
	_, _, _ = second.rekey()
	second.Faults.Heal()
	backup, err := plain.Blobs.Get(t.Context(), plain.keys("/raw/" + v.ID)[0])
	must(t, err)
	last, _, err := second.rekey()
	must(t, err)
	equal(t, "the result", last, api.Rekeyed{Key: freshName, Workspaces: 1, WorkspacesDone: 1, Encrypted: 3, Unchanged: 4})

	third := plain.withKeys(fresh)
	third.wantNoFindings()
	equal(t, "the keys", third.keyUses(), []api.KeyUse{{Key: freshName, Blobs: 7, Current: true}})
	if raw, err := third.Catalog.ReadRaw(t.Context(), v); err != nil || string(raw) != string(ledgertest.State("lineage", 1, "secret")) || strings.Contains(string(backup), "secret") {
		t.Errorf("the raw state is %s, %v", raw, err)
	}
}

func TestABlobWhoseKeyIsMissingIsNotDamaged(t *testing.T) {
	t.Parallel()
	old, fresh := newKey(t), newKey(t)
	f := newFixture(t).withKeys(old)
	v := f.addLive(1)
	must(t, f.Blobs.Delete(t.Context(), "statemill.json"))
	without := f.withKeys(fresh)
	must(t, without.Catalog.SetIdentity(t.Context(), f.Ledger.Identity()))

	_, errRead := without.Catalog.ReadRaw(t.Context(), v)
	_, errVerify := without.verify()
	_, errRepair := without.verifier().RepairWorkspace(t.Context(), prod, true)
	for _, err := range []error{errRead, errVerify, errRepair} {
		if !errors.Is(err, keyring.ErrMissing) || catalog.IsDamage(err) || !strings.Contains(err.Error(), old.Recipient().String()) {
			t.Errorf("got %v", err)
		}
	}
	if _, left, err := without.rekey(); err != nil || len(left) != 1 {
		t.Errorf("rekey left %v, %v", left, err)
	}
	f.withKeys(fresh, old).wantNoFindings()
}

func TestRekeyBringsBackNothingThatIsDeletedMeanwhile(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		write  string
		delete func(f fixture, failureID string) error
	}{
		"a raw state":                  {"raw/", func(f fixture, _ string) error { return f.delete(wholeWorkspace) }},
		"a JSON state":                 {"json/", func(f fixture, _ string) error { return f.delete(wholeWorkspace) }},
		"an event, with its workspace": {"failed-events/", func(f fixture, _ string) error { return f.delete(wholeWorkspace) }},
		"an event": {"failed-events/", func(f fixture, id string) error {
			return maintenance.DeleteShared(f.t.Context(), f.Ledger, func(ctx context.Context) error { return f.Catalog.DeleteFailure(ctx, id) })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.addRender(f.addLive(1))
			id := f.addRefusedEvent(pastTime)
			f = f.withKeys(newKey(t))
			resume, rekeyed, deleted := make(chan struct{}), make(chan struct{}), make(chan error, 1)
			reached := f.Faults.Inject(blobtest.Fault{Match: "Write " + f.keys(c.write)[0], Stall: resume})
			go func() {
				defer close(rekeyed)
				_, _, _ = f.rekey()
			}()
			<-reached
			// A deletion that waits for the lease reads its register again and again.
			var reads atomic.Int32
			waiting := make(chan struct{})
			_, err := f.Conn.Subscribe("$JS.API.STREAM.MSG.GET."+streams.RegisterStream, func(request *nats.Msg) {
				if strings.Contains(string(request.Data), "register.maintenance") && reads.Add(1) == 5 {
					close(waiting)
				}
			})
			must(t, err)
			go func() { deleted <- c.delete(f, id) }()
			select {
			case err := <-deleted:
				t.Fatalf("the deletion ended while a blob was being written: %v", err)
			case <-waiting:
			}
			close(resume)
			<-rekeyed
			must(t, <-deleted)
			equal(t, "what is left", f.keys(c.write), nil)
		})
	}
}

func TestARenderThatRekeyOverwritesIsMadeAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	v := f.addLive(1)
	f.addRender(v)
	f = f.withKeys(newKey(t))
	resume, done := make(chan struct{}), make(chan error)
	reached := f.Faults.Inject(blobtest.Fault{Match: "Write " + f.keys("json/")[0], Stall: resume})
	go func() {
		_, _, err := f.rekey()
		done <- err
	}()
	<-reached
	must(t, f.Catalog.SetWants(t.Context(), v, nil, []string{"registry.terraform.io/hashicorp/aws"}))
	must(t, f.Catalog.PutRender(t.Context(), v, record.Render{Fidelity: jsonstate.Exact}, nil, nil))
	close(resume)
	must(t, <-done)
	backlog, err := f.Ledger.Queues.Backlog(t.Context(), queue.Bulk)
	must(t, err)
	equal(t, "the jobs", backlog.Jobs, 1)
}
