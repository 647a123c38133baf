package diff

import "github.com/statemill/statemill/internal/api"

// Tally counts changes.
type Tally struct {
	api.Counts
	// Partial counts the instances that no schema fits.
	Partial int
}

// Count adds a change. A move is counted at its added half.
func (t *Tally) Count(c api.Change) {
	if c.MovedTo != "" {
		return
	}
	if c.Partial {
		t.Partial++
	}
	switch {
	case c.Type == "":
		t.Outputs++
	case c.MovedFrom != "":
		t.Moved++
	case c.Action == api.Added:
		t.Added++
	case c.Action == api.Removed:
		t.Removed++
	default:
		t.Changed++
	}
}

// Total is the number of changes.
func (t Tally) Total() int { return t.Added + t.Changed + t.Moved + t.Removed + t.Outputs }
