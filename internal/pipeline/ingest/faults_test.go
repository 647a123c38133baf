package ingest_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/pipeline/ingest"
	"github.com/statemill/statemill/internal/store/blobstore/blobtest"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/queue"
	"github.com/statemill/statemill/pkg/events"
)

// atEveryBlobCall runs test in a new workspace for each kind of fault, at the first blob call, then at
// the second, and so on. It ends when test reports that no call reached the fault.
func atEveryBlobCall(t *testing.T, test func(f fixture, fault blobtest.Fault) (reached bool)) {
	for name, fault := range map[string]blobtest.Fault{"fail": {}, "fail after": {After: true}, "stop": {Stop: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			ledgertest.Start(t, f.in.Run)
			for reached := true; reached && !t.Failed(); fault.Skip++ {
				t.Run(fmt.Sprint("call ", fault.Skip+1), func(t *testing.T) { reached = test(f.inNewWorkspace(t), fault) })
			}
			if fault.Skip < 3 {
				t.Error("fewer than two blob calls were tested")
			}
		})
	}
}

// wantHeadHasRawState reads beneath the fault, so it also works while the blob store is stopped.
func (f fixture) wantHeadHasRawState() {
	f.t.Helper()
	head, err := f.Ledger.Peek(f.t.Context(), f.ws)
	must(f.t, err)
	if head.Version == nil {
		return
	}
	found, err := f.Faults.Backend.Exists(f.t.Context(), fmt.Sprintf("workspaces/%s/raw/%s.zst", f.ws, head.Version.ID))
	if !found {
		f.t.Errorf("the head has no raw state: %v", err)
	}
}

// heal removes the fault, and checks that the write failed exactly if it reached the fault.
func (f fixture) heal(writeErr error) (reached bool) {
	f.t.Helper()
	reached = f.Faults.Heal()
	if reached && !errors.Is(writeErr, blobtest.ErrInjected) || !reached && writeErr != nil {
		f.t.Errorf("the write returned %v; fault reached: %t", writeErr, reached)
	}
	return reached
}

func TestAnInterruptedLiveWriteIsStoredOnceByItsRetry(t *testing.T) {
	t.Parallel()
	for name, serials := range map[string][]uint64{"first version": {2}, "second version": {1, 2}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			atEveryBlobCall(t, func(f fixture, fault blobtest.Fault) bool {
				if len(serials) > 1 {
					f.mustWrite(state(1))
				}
				f.Faults.Inject(fault)
				result, err := f.write(ingest.Write{}, state(2))
				reached := f.heal(err)
				f.wantHeadHasRawState()
				if listed, committed := len(f.versions()), len(f.ledgerSerials()); listed > committed {
					f.t.Errorf("%d versions are listed, and the ledger has %d", listed, committed)
				}
				if err != nil {
					result.Version = f.mustWrite(state(2))
				}
				f.wantStored(result.Version, state(2))
				equal(f.t, "the head", f.head().Version.ID, result.Version.ID)
				equal(f.t, "the ledger", f.ledgerSerials(), serials)
				equal(f.t, "the number of versions", len(f.versions()), len(serials))
				return reached
			})
		})
	}
}

func TestAnInterruptedHistoryWriteIsStoredOnceByItsRetry(t *testing.T) {
	t.Parallel()
	atEveryBlobCall(t, func(f fixture, fault blobtest.Fault) bool {
		past, jobs := api.PastVersion{Time: pastTime}, f.queued(queue.Bulk)
		f.Faults.Inject(fault)
		result, err := f.backfill(past, state(1))
		reached := f.heal(err)
		// A backfill skips whatever is in the index, so an entry needs a render job, and a job needs its raw state.
		hasEntry, hasJob, hasRaw := len(f.keys("index/")) > 0, f.queued(queue.Bulk) > jobs, len(f.keys("raw/")) > 0
		if hasEntry && !hasJob || hasJob && !hasRaw {
			f.t.Errorf("catalog entry: %t, render job: %t, raw state: %t", hasEntry, hasJob, hasRaw)
		}
		if err != nil {
			result, err = f.backfill(past, state(1))
			must(f.t, err)
		}
		f.wantStored(result.Version, state(1))
		equal(f.t, "the number of versions", len(f.versions()), 1)
		equal(f.t, "a render job is queued", f.queued(queue.Bulk) > jobs, true)
		equal(f.t, "the ledger", f.ledgerSerials(), nil)
		return reached
	})
}

// sendThroughFault sends an event, heals the fault once it is reached, and waits for the event to be acknowledged.
func (f fixture) sendThroughFault(fault blobtest.Fault, message []byte) (reached bool) {
	f.t.Helper()
	faulted := f.Faults.Inject(fault)
	f.send(message)
	ledgertest.Eventually(f.t, "the event reaches the fault or is done", func() bool {
		select {
		case <-faulted:
			return true
		default:
			return f.queued(queue.Events) == 0
		}
	})
	f.wantHeadHasRawState()
	reached = f.Faults.Heal()
	f.awaitEvents()
	return reached
}

func TestAnInterruptedEventIsStoredOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		serial  uint64
		serials []uint64
	}{"as the head": {6, []uint64{5, 6}}, "as history": {4, []uint64{5}}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			atEveryBlobCall(t, func(f fixture, fault blobtest.Fault) bool {
				f.mustWrite(state(5))
				reached := f.sendThroughFault(fault, f.event(events.Persist{State: state(c.serial)}))
				versions := f.versions()
				equal(f.t, "the number of versions", len(versions), 2)
				f.wantStored(versions[0], state(c.serial))
				equal(f.t, "the ledger", f.ledgerSerials(), c.serials)
				equal(f.t, "failures", f.failures(), nil)
				return reached
			})
		})
	}
}

func TestARefusedEventIsKeptBeforeItIsAcknowledged(t *testing.T) {
	t.Parallel()
	atEveryBlobCall(t, func(f fixture, fault blobtest.Fault) bool {
		message := f.event(events.Persist{State: []byte("not JSON")})
		reached := f.sendThroughFault(fault, message)
		f.wantRefusedEvent(message, ingest.NotState)
		return reached
	})
}
