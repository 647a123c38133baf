package maintenance_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/pipeline/ingest"
	"github.com/statemill/statemill/internal/pipeline/maintenance"
	"github.com/statemill/statemill/internal/store/blobstore/blobtest"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/ledger"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/record"
)

// atEveryStall runs test in a new workspace for each blob call, with a fault that stalls that call.
// It ends when test reports that no call was stalled.
func atEveryStall(t *testing.T, test func(f fixture, fault blobtest.Fault) (stalled bool)) {
	f, fault := newFixture(t), blobtest.Fault{}
	for stalled := true; stalled && !t.Failed(); fault.Skip++ {
		t.Run(fmt.Sprint("call ", fault.Skip+1), func(t *testing.T) { stalled = test(f.inNewWorkspace(t), fault) })
	}
	if fault.Skip < 3 && !t.Failed() {
		t.Error("fewer than two blob calls were tested")
	}
}

// stall starts work, and returns once it has met the fault or has ended. finish lets it go on, and waits for it.
func (f fixture) stall(fault blobtest.Fault, work func() error) (stalled bool, finish func() error) {
	resume, done := make(chan struct{}), make(chan struct{})
	fault.Stall = resume
	reached := f.Faults.Inject(fault)
	var err error
	go func() {
		defer close(done)
		err = work()
	}()
	select {
	case <-reached:
	case <-done:
	}
	return f.Faults.Heal(), func() error {
		close(resume)
		<-done
		return err
	}
}

// writeHistory stores a past version as a server does.
func (f fixture) writeHistory(serial uint64, at time.Time) error {
	return f.writeHistoryAs("", serial, at)
}

func (f fixture) writeHistoryAs(id string, serial uint64, at time.Time) error {
	in := ingest.New(ingest.Config{Ledger: f.Ledger, Catalog: f.Catalog, Log: zap.NewNop(), MaxSize: 1 << 20})
	state, err := in.Read(bytes.NewReader(ledgertest.State("lineage", serial, "secret")))
	if err != nil {
		return err
	}
	defer state.Close()
	_, err = in.History(f.t.Context(), api.PastVersion{Workspace: f.ws, ID: id, Time: at}, state)
	return err
}

func (f fixture) addOrphan() (id string) {
	f.t.Helper()
	v := record.Version{Workspace: f.ws, ID: record.NewID("v-")}
	must(f.t, f.Catalog.CreateRaw(f.t.Context(), v, ledgertest.Spool(f.t, ledgertest.State("lineage", 9, "secret"))))
	return v.ID
}

func TestAWriteAfterOneOfTwoOverlappingDeletionsSurvivesTheOther(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.addLive(1)
	first, second := f.plan(wholeWorkspace), f.plan(wholeWorkspace)
	_, finishFirst := f.stall(blobtest.Fault{Match: "Write deleted/"}, func() error { return first.Run(t.Context(), "first") })

	// A deletion that waits for its turn reads the lease again and again.
	reads, err := f.Conn.SubscribeSync("$JS.API.>")
	must(t, err)
	resume, secondDone := make(chan struct{}), make(chan error, 1)
	secondBegan := f.Faults.Inject(blobtest.Fault{Match: "Scan workspaces/", Stall: resume})
	go func() { secondDone <- second.Run(t.Context(), "second") }()
	for seen := 0; seen < 3; {
		select {
		case <-secondBegan:
			t.Fatal("the second deletion began while the first was running")
		default:
		}
		if read, err := reads.NextMsg(10 * time.Millisecond); err == nil && bytes.Contains(append(read.Data, read.Subject...), []byte("maintenance.")) {
			seen++
		}
	}
	f.Faults.Heal()
	close(resume)
	must(t, finishFirst())
	// The second has nothing left to delete, or is refused for the new version.
	ledgertest.Eventually(t, "the workspace takes a write", func() bool { return f.writeHistory(2, pastTime) == nil })
	if err := <-secondDone; err != nil && !errors.Is(err, maintenance.ErrChanged) {
		t.Errorf("the second deletion gave %v", err)
	}
	equal(t, "the versions", f.listedSerials(), []uint64{2})
	equal(t, "the head", f.head(), record.Head{})
}

func TestAHistoryWriteDuringADeletionIsRefused(t *testing.T) {
	t.Parallel()
	atEveryStall(t, func(f fixture, fault blobtest.Fault) bool {
		f.addLive(1)
		plan := f.plan(wholeWorkspace)
		stalled, finish := f.stall(fault, func() error { return plan.Run(f.t.Context(), "tester") })
		err := f.writeHistory(2, pastTime)
		must(f.t, finish())
		if !stalled {
			must(f.t, err)
			equal(f.t, "the versions", f.listedSerials(), []uint64{2})
			return false
		}
		if refusal, ok := errors.AsType[*ingest.Refusal](err); ok && refusal.Reason == ingest.Locked {
			equal(f.t, "the blobs", f.keys(f.ws.Name), nil)
		} else {
			f.t.Errorf("the write gave %v, want a refusal for the lock", err)
		}
		return true
	})
}

func TestADeletionDuringAHistoryWriteLosesNoAcknowledgedVersion(t *testing.T) {
	t.Parallel()
	for name, before := range map[string]time.Time{"whole workspace": wholeWorkspace, "old versions": pastTime} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			atEveryStall(t, func(f fixture, fault blobtest.Fault) bool {
				f.addLive(1)
				write := func() error { return f.writeHistory(2, pastTime.Add(time.Hour)) }
				stalled, finish := f.stall(fault, write)
				plan := f.plan(before)
				must(f.t, plan.Run(f.t.Context(), "tester"))
				acknowledged := finish() == nil
				if !acknowledged {
					must(f.t, write()) // The sender tries again.
				}
				// A deletion that reports the version came after the write.
				reported := slices.ContainsFunc(plan.Summary.Versions, func(v api.Deleted) bool { return v.Serial == 2 })
				equal(f.t, "the version is stored", slices.Contains(f.listedSerials(), 2), !acknowledged || !reported)
				return stalled
			})
		})
	}
}

// A deletion removes what the first write has stored so far, and the second write clears the tombstone.
func TestOfTwoHistoryWritesAroundADeletionOneWins(t *testing.T) {
	t.Parallel()
	for name, first := range map[string]blobtest.Fault{
		"after the raw state":      {Match: "/raw/", After: true},
		"before the catalog entry": {Match: "Write workspaces/", Skip: 1},
		"before the record":        {Match: "Write workspaces/", Skip: 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			atEveryStall(t, func(f fixture, second blobtest.Fault) bool { return f.writeAroundDeletion(first, second) })
		})
	}
}

// The write finds raw state under its ID, which is gone when it comes to compare the bytes.
func TestAHistoryWriteDoesNotTakeAVanishedOrphanForDamage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	orphan := record.Version{Workspace: f.ws, ID: f.addOrphan()}
	write := func() error { return f.writeHistoryAs(orphan.ID, 2, pastTime) }
	_, finish := f.stall(blobtest.Fault{Match: "Open workspaces/", Skip: 1}, write)
	must(t, f.Catalog.DeleteRaw(t.Context(), orphan))
	if err := finish(); err == nil || catalog.IsDamage(err) {
		t.Errorf("the write gave %v, want an error that the sender retries", err)
	}
	must(t, write())
	equal(t, "the versions", f.listedSerials(), []uint64{2})
}

func (f fixture) writeAroundDeletion(firstFault, secondFault blobtest.Fault) (stalled bool) {
	f.addLive(1)
	write := func(serial uint64) error { return f.writeHistoryAs("past", serial, pastTime.Add(time.Hour)) }
	_, finishFirst := f.stall(firstFault, func() error { return write(2) })
	must(f.t, f.delete(pastTime))
	stalled, finishSecond := f.stall(secondFault, func() error { return write(3) })

	var acknowledged []uint64
	for i, err := range []error{finishFirst(), finishSecond()} {
		serial := uint64(2 + i)
		if catalog.IsDamage(err) {
			f.t.Errorf("the write of serial %d reported damage: %v", serial, err)
		}
		if _, refused := errors.AsType[*ingest.Refusal](err); err != nil && !refused {
			err = write(serial) // The sender tries again.
		}
		if err == nil {
			acknowledged = append(acknowledged, serial)
		}
	}
	stored, err := f.Catalog.Version(f.t.Context(), f.ws, "past")
	must(f.t, err)
	equal(f.t, "the acknowledged serials", acknowledged, []uint64{stored.Serial})
	must(f.t, f.Catalog.CheckRaw(f.t.Context(), *stored))
	return stalled
}

func TestDeletingOldVersionsRemovesOrphansUnlessAWriterHoldsTheLock(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	head, orphan := f.addLive(1), f.addOrphan()
	setLock := func(lock *record.Lock) {
		must(t, f.Ledger.Change(t.Context(), f.ws, func(head ledger.Head) error { return f.Ledger.SetLock(t.Context(), head, lock) }))
	}
	setLock(&record.Lock{ID: "apply"})
	plan := f.plan(pastTime)
	must(t, plan.Run(t.Context(), "tester"))
	equal(t, "removed and kept orphans under a lock", []int{plan.Summary.Orphans, len(plan.Summary.Kept), len(f.keys(orphan))}, []int{0, 1, 1})

	setLock(nil)
	plan = f.plan(pastTime)
	must(t, plan.Run(t.Context(), "tester"))
	equal(t, "removed orphans", plan.Summary.Orphans, 1)
	equal(t, "the orphan's blobs", f.keys(orphan), nil)
	equal(t, "the versions", f.listedSerials(), []uint64{1})
	equal(t, "the head", f.head(), record.Head{Version: &head})
}
