package chaos

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

// Rule names a promise.
type Rule string

// The promises.
const (
	Linearizable Rule = "the head and the lock are linearizable"
	Published    Rule = "every acknowledged version is published, and nothing else"
	Once         Rule = "a version is published once"
	InOrder      Rule = "versions are published in order"
	WithJSON     Rule = "a version is published with its JSON state"
	PastKept     Rule = "a history version keeps its bytes until it is deleted"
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
func (h History) Check() []Violation {
	violations := h.CheckRequests()
	for _, ws := range h.Workspaces {
		c := checker{Workspace: ws, pauses: h.Pauses}
		c.checkPublished()
		c.checkPast()
		c.checkReleased()
		violations = append(violations, c.violations...)
	}
	return violations
}

type checker struct {
	*Workspace
	pauses     []time.Time
	violations []Violation
}

func (c *checker) fail(rule Rule, format string, args ...any) {
	c.violations = append(c.violations, Violation{rule, c.Name, fmt.Sprintf(format, args...)})
}

func (c *checker) checkPublished() {
	written, copies := map[uint64]Write{}, map[uint64]int{}
	for _, w := range c.Writes {
		written[w.Serial] = w
	}
	for i, v := range c.Published {
		serial := uint64(v.Serial)
		w := written[serial]
		if string(v.Raw) != w.Raw || v.Forced {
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

func (c *checker) checkPast() {
	for _, w := range c.PastWrites {
		if w.Acknowledged && c.Past[w.ID] != w.Raw && !slices.ContainsFunc(c.Deletions, w.exposedTo) {
			c.fail(PastKept, "%s, acknowledged at %s, is missing or has other bytes", w.ID, clock(w.End))
		}
	}
	for id, raw := range c.Past {
		if !slices.ContainsFunc(c.PastWrites, func(w PastWrite) bool { return w.ID == id && w.Raw == raw }) {
			c.fail(PastKept, "%s has bytes that no client sent for it", id)
		}
	}
}

// exposedTo reports whether a deletion could have taken the version.
func (w PastWrite) exposedTo(d Deletion) bool {
	return d.End.After(w.Start) && (d.Before.IsZero() || w.Time.Before(d.Before))
}

func (c *checker) checkReleased() {
	if c.Holder != "" || c.PlatformLock.Held() {
		c.fail(Released, "%q holds it", cmp.Or(c.Holder, c.PlatformLock.Reason, c.PlatformLock.User))
	}
}

// clock formats a time like those in the servers' logs.
func clock(t time.Time) string { return t.UTC().Format("15:04:05.000") }
