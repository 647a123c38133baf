package chaos

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/statemill/statemill/internal/platform/platformtest"
)

// Rule names a promise.
type Rule string

// The promises.
const (
	NoLostUpdate Rule = "no two writes have one serial"
	Published    Rule = "every acknowledged version is published, and nothing else"
	Once         Rule = "a version is published once"
	InOrder      Rule = "versions are published in order"
	WithJSON     Rule = "a version is published with its JSON state"
	FreshReads   Rule = "no head read is stale"
	TrueReads    Rule = "a head read gives bytes that were written"
	OneHolder    Rule = "a lock has one holder"
	Released     Rule = "no lock is left held"
)

// Violation is a broken promise.
type Violation struct {
	Rule              Rule
	Workspace, Detail string
}

func (v Violation) String() string {
	return fmt.Sprintf("%s: not true that %s: %s", v.Workspace, v.Rule, v.Detail)
}

// Check returns every broken promise in a history.
func (h History) Check() (violations []Violation) {
	for _, ws := range h.Workspaces {
		c := checker{Workspace: ws, pauses: h.Pauses, written: map[uint64]Write{}}
		c.checkWrites()
		c.checkPublished()
		c.checkReads()
		c.checkLocks()
		violations = append(violations, c.violations...)
	}
	return violations
}

type checker struct {
	*Workspace
	pauses     []time.Time
	written    map[uint64]Write
	violations []Violation
}

func (c *checker) fail(rule Rule, format string, args ...any) {
	c.violations = append(c.violations, Violation{rule, c.Name, fmt.Sprintf(format, args...)})
}

func (c *checker) checkWrites() {
	for _, w := range c.Writes {
		if other, taken := c.written[w.Serial]; taken {
			c.fail(NoLostUpdate, "%s and %s both have serial %d", other.Marker, w.Marker, w.Serial)
		}
		c.written[w.Serial] = w
	}
}

func (c *checker) checkPublished() {
	copies := map[uint64]int{}
	for i, v := range c.Published {
		serial := uint64(v.Serial)
		w := c.written[serial]
		if !bytes.Equal(v.Raw, w.Raw) || v.Forced {
			c.fail(Published, "serial %d was forced, or has bytes that no client wrote", serial)
		} else if markerOf(v.JSON) != w.Marker {
			c.fail(WithJSON, "serial %d has %q", serial, v.JSON)
		}
		copies[serial]++
		switch {
		case i > 0 && v.Serial < c.Published[i-1].Serial:
			c.fail(InOrder, "serial %d follows %d", serial, c.Published[i-1].Serial)
		case copies[serial] > 2, copies[serial] == 2 && !c.duplicateFromPause(w, c.Published[:i+1]):
			c.fail(Once, "serial %d has %d copies, the last made at %s", serial, copies[serial], clock(v.CreatedAt))
		}
	}
	for _, w := range c.Writes {
		if copies[w.Serial] == 0 {
			c.fail(Published, "serial %d, acknowledged at %s, is missing", w.Serial, clock(w.End))
		}
	}
}

// duplicateFromPause reports whether the last two versions are the one duplicate that is allowed: a publisher
// was paused while w was the version to send.
func (c *checker) duplicateFromPause(w Write, versions []platformtest.Version) bool {
	due := w.Start
	if n := len(versions); n > 2 && versions[n-3].FinalizedAt.After(due) {
		due = versions[n-3].FinalizedAt
	}
	again := versions[len(versions)-1].CreatedAt
	return slices.ContainsFunc(c.pauses, func(pause time.Time) bool { return pause.After(due) && pause.Before(again) })
}

// markerOf returns the input of a JSON state's only resource.
func markerOf(document []byte) string {
	var state struct {
		Values struct {
			Root struct {
				Resources []struct{ Values struct{ Input string } }
			} `json:"root_module"`
		}
	}
	if json.Unmarshal(document, &state) != nil || len(state.Values.Root.Resources) != 1 {
		return ""
	}
	return state.Values.Root.Resources[0].Values.Input
}

// checkReads requires each read to see every write and read that ended before it began. Serials only
// rise, so this makes the head linearizable.
func (c *checker) checkReads() {
	known := slices.Clone(c.Reads)
	for _, w := range c.Writes {
		if !w.Queued {
			known = append(known, Read{Span: w.Span, Serial: w.Serial})
		}
	}
	slices.SortFunc(known, func(a, b Read) int { return a.End.Compare(b.End) })

	var floor uint64
	for _, r := range slices.SortedFunc(slices.Values(c.Reads), func(a, b Read) int { return a.Start.Compare(b.Start) }) {
		for ; len(known) > 0 && known[0].End.Before(r.Start); known = known[1:] {
			floor = max(floor, known[0].Serial)
		}
		if r.Serial < floor {
			c.fail(FreshReads, "a read at %s gave serial %d, after %d was known", clock(r.Start), r.Serial, floor)
		}
		if w := c.written[r.Serial]; !bytes.Equal(r.Raw, w.Raw) || w.Start.After(r.End) {
			c.fail(TrueReads, "a read at %s gave serial %d", clock(r.Start), r.Serial)
		}
	}
}

func (c *checker) checkLocks() {
	var last LockPeriod
	for _, t := range slices.SortedFunc(slices.Values(c.LockPeriods), func(a, b LockPeriod) int { return a.Start.Compare(b.Start) }) {
		if t.Start.Before(last.End) {
			c.fail(OneHolder, "%s was granted at %s, while %s was held", t.ID, clock(t.Start), last.ID)
		}
		if t.End.After(last.End) {
			last = t
		}
	}
	if c.Holder != "" || c.PlatformLock.Held() {
		c.fail(Released, "%q holds it", cmp.Or(c.Holder, c.PlatformLock.Reason, c.PlatformLock.User))
	}
}

// clock formats a time like those in the servers' logs.
func clock(t time.Time) string { return t.UTC().Format("15:04:05.000") }
