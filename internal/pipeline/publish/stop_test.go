package publish_test

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"testing"

	"github.com/statemill/statemill/internal/pipeline/publish"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

func TestNeverReplacesSomeoneElsesVersion(t *testing.T) {
	t.Parallel()
	for name, theirs := range map[string][]byte{
		"lower serial than ours": ledgertest.State("lineage", 3, "theirs"),
		"same serial as ours":    ledgertest.State("lineage", 10, "theirs"),
		"same serial as last":    ledgertest.State("lineage", 2, "theirs"),
		"rollback":               state(1),
	} {
		t.Run(name, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, w *workspace) {
				w.start()
				w.push(1)
				w.awaitReceipt(w.push(2))
				foreign := w.writeAsColleague(theirs)
				w.push(10)
				if hold := w.awaitHold(publish.ReasonDiverged, foreign.ID, "statemill adopt acme/network"); !hold.Stopped {
					t.Error("not stopped")
				}

				w.push(11)
				w.must(w.control().Resume(t.Context(), w.ws))
				w.awaitHold(publish.ReasonDiverged)
				w.awaitIdle()
				w.requirePlatform(1, 2, uint64(foreign.Serial))

				w.adopt(foreign)
				w.awaitReceipt(w.push(12))
				w.requirePlatform(1, 2, uint64(foreign.Serial), 12)
			})
		})
	}
}

func TestStateThatWasThereFirstIsLeftAlone(t *testing.T) {
	inEachMode(t, func(_ *testing.T, w *workspace) {
		w.writeAsColleague(state(1))
		w.start()
		w.push(2)
		w.awaitHold(publish.ReasonDiverged, "did not come from statemill")
		w.requirePlatform(1)
	})
}

func TestRecognisesOurStateByItsBytes(t *testing.T) {
	inEachMode(t, func(t *testing.T, w *workspace) {
		theirs := w.writeAsColleague(state(1))
		w.start()
		if receipt := w.awaitReceipt(w.push(1)); receipt.PlatformID != theirs.ID || receipt.WithJSON {
			t.Errorf("receipt %+v", receipt)
		}
		w.writeAsColleague(state(1))
		w.awaitReceipt(w.push(2))
		w.requirePlatform(1, 1, 2)
	})
}

func TestAWriteDuringAForcedUnlockIsNoticed(t *testing.T) {
	w := newWorkspace(t, platformtest.Options{})
	w.start()
	w.awaitReceipt(w.push(1))
	w.inject(platformtest.Fault{Step: platformtest.StepCreate, Hook: func(context.Context) {
		w.server.SetLock(w.name, platformtest.Lock{})
		w.writeAsColleague(state(2))
	}})
	w.push(3)
	w.awaitHold(publish.ReasonDiverged)
	w.requirePlatform(1, 2)
}

func TestStopsUntilTheVersionIsSkipped(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		reason string
		write  func(*workspace) record.Version
	}{
		"lineage":      {publish.ReasonLineage, func(w *workspace) record.Version { return w.write(ledgertest.State("other", 6, secret)) }},
		"lower serial": {publish.ReasonSerial, func(w *workspace) record.Version { return w.push(4) }},
		"same serial":  {publish.ReasonSerial, func(w *workspace) record.Version { return w.write(ledgertest.State("lineage", 5, "forced")) }},
		"huge serial":  {publish.ReasonRefused, func(w *workspace) record.Version { return w.push(1 << 63) }},
		"encrypted": {publish.ReasonEncrypted, func(w *workspace) record.Version {
			return w.write([]byte(`{"serial":6,"lineage":"lineage","encrypted_data":"abc"}`))
		}},
		"refused": {publish.ReasonRefused, func(w *workspace) record.Version {
			w.inject(platformtest.Fault{Step: platformtest.StepCreate, Times: 3, Status: http.StatusUnprocessableEntity, Detail: secret})
			return w.push(6)
		}},
		"damaged": {publish.ReasonDamaged, func(w *workspace) record.Version {
			v := w.Append(w.t, w.ws, state(6))
			w.must(w.Catalog.ReplaceRaw(w.t.Context(), v, ledgertest.Spool(w.t, bytes.ToUpper(state(6)))))
			w.render(v, "exact", document(6))
			return v
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t, platformtest.Options{})
			w.start()
			w.awaitReceipt(w.push(5))
			bad := tc.write(w)
			good := w.push(7)
			advice := "--skip " + bad.ID
			if tc.reason == publish.ReasonLineage || tc.reason == publish.ReasonSerial {
				advice = "--skip-waiting" // e2e/platform follows it.
			}
			w.awaitHold(tc.reason, advice)
			w.awaitIdle()
			w.requirePlatform(5)

			w.must(w.control().Skip(t.Context(), bad))
			w.awaitReceipt(good)
			w.requirePlatform(5, 7)
			if left := w.server.Unfinished(w.name); len(left) > 0 {
				t.Errorf("%d unfinished versions", len(left))
			}
		})
	}
}

func TestAMissingWorkspaceIsNeverCreated(t *testing.T) {
	inEachMode(t, func(t *testing.T, w *workspace) {
		w.server.RenameWorkspace(w.name, "acme/elsewhere")
		w.start()
		v := w.push(1)
		w.awaitHold(publish.ReasonNoWorkspace, "statemill retry acme/network")
		if posts := w.server.Requests().ByMethod[http.MethodPost]; posts != 0 {
			t.Errorf("%d writes", posts)
		}
		w.server.CreateWorkspace(w.name)
		w.must(w.control().Resume(t.Context(), w.ws))
		w.awaitReceipt(v)
		w.requirePlatform(1)
	})
}

func TestReplacingABadTokenResumesPublishing(t *testing.T) {
	t.Parallel()
	for token, phrase := range map[string]string{"expired": "TFE_TOKEN is valid", platformtest.ReadOnlyToken: "lacks the permission"} {
		t.Run(token, func(t *testing.T) {
			w := newWorkspace(t, platformtest.Options{})
			w.token = token
			stop := w.start()
			v := w.push(1)
			w.awaitHold(publish.ReasonError, phrase)
			stop()
			w.token = platformtest.Token
			w.start()
			w.awaitReceipt(v)
			w.requirePlatform(1)
		})
	}
}

func TestAnAdoptionDuringADeliveryClearsItsStop(t *testing.T) {
	inEachMode(t, func(t *testing.T, w *workspace) {
		theirs := w.writeAsColleague(state(1))
		reached, release := w.server.Pause(platformtest.Fault{Step: platformtest.StepUnlock})
		w.start()
		w.push(2)
		<-reached
		w.adopt(theirs)
		release()
		w.awaitIdle()
		if c := w.await("the lease is released", func(c record.Cursor) bool { return c.Owner == "" }); c.Hold != nil {
			t.Fatalf("held: %+v", c.Hold)
		}
		w.awaitReceipt(w.push(3))
		w.requirePlatform(1, 3)
	})
}

func TestAnAdoptedVersionIsNeverSentBack(t *testing.T) {
	inEachMode(t, func(_ *testing.T, w *workspace) {
		theirs := w.writeAsColleague(state(1))
		// Ingest crashed between the commit and the receipt.
		w.appendWith(theirs.Raw, func(v *record.Version) { v.Source = record.Source{Kind: record.FromAdopt, ID: theirs.ID} })
		w.start()
		w.awaitReceipt(w.push(2))
		w.requirePlatform(1, 2)
	})
}

func TestAStopAndItsEndAreAnnouncedOnce(t *testing.T) {
	w := newWorkspace(t, platformtest.HCP)
	w.start()
	w.awaitReceipt(w.push(5))
	// The first stop comes from the platform, and the second before it is called.
	for _, bad := range [][]byte{state(4), []byte(`{"serial":6,"lineage":"lineage","encrypted_data":"abc"}`)} {
		v := w.write(bad)
		w.await("the stop is announced", func(c record.Cursor) bool { return !c.AnnouncedStop.IsZero() })
		w.must(w.Ledger.Queues.Wake(t.Context(), w.ws))
		w.awaitIdle()
		w.must(w.control().Skip(t.Context(), v))
		w.await("its end is announced", func(c record.Cursor) bool { return c.AnnouncedStop.IsZero() })
	}
	start, _, _, err := w.Ledger.Queues.EventRange(t.Context())
	w.must(err)
	var got []string
	for e, err := range w.Ledger.Queues.Events(t.Context(), start) {
		w.must(err)
		got = append(got, string(e.Type)+" "+e.Reason)
	}
	if want := []string{"publishing.stopped serial_not_rising", "publishing.resumed ", "publishing.stopped encrypted", "publishing.resumed "}; !slices.Equal(got, want) {
		t.Errorf("the events are %q, want %q", got, want)
	}
}
