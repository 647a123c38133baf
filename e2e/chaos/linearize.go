package chaos

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// searchTimeout bounds the search in one workspace. A search that does not finish is a violation.
const searchTimeout = time.Minute

// CheckRequests returns a violation for each workspace whose requests have no order that fits both
// their times and the model. Unlike Check, it suits a run that was cut short.
func (h History) CheckRequests() (violations []Violation) {
	for _, ws := range h.Workspaces {
		switch result, info := porcupine.CheckOperationsVerbose(searchModel, operations(ws.Requests), searchTimeout); result {
		case porcupine.Ok:
		case porcupine.Illegal:
			violations = append(violations, Violation{Linearizable, ws.Name, explain(ws.Requests, info)})
		default:
			violations = append(violations, Violation{Linearizable, ws.Name, fmt.Sprint("no order was found in ", searchTimeout)})
		}
	}
	return violations
}

// endOfRun is an operation that follows every answer. Unknown requests that never took effect are placed after it.
type endOfRun struct{}

type searchState struct {
	model
	ended bool
}

var searchModel = porcupine.Model{
	Init: func() any { return searchState{} },
	Step: func(state, input, _ any) (bool, any) {
		now := state.(searchState)
		r, isRequest := input.(Request)
		if !isRequest || now.ended {
			return true, searchState{ended: true}
		}
		next, fits := now.step(r)
		// An Unknown request that changes nothing here can wait for the end. Trying it both ways would double the search.
		return fits && (r.Outcome != Unknown || next != now.model), searchState{model: next}
	},
}

// operations has the requests at their own indexes, and then endOfRun.
func operations(requests []Request) (ops []porcupine.Operation) {
	for _, r := range requests {
		origin := requests[0].Start // Differences between times use the monotonic clock.
		op := porcupine.Operation{Input: r, Call: int64(r.Start.Sub(origin)), Return: int64(r.End.Sub(origin))}
		if r.Outcome == Unknown {
			op.Return = math.MaxInt64
		}
		ops = append(ops, op)
	}
	return append(ops, porcupine.Operation{Input: endOfRun{}, Call: math.MaxInt64 - 1, Return: math.MaxInt64})
}

// explain names the first answer that the longest order leaves out.
func explain(requests []Request, info porcupine.LinearizationInfo) string {
	orders := append(info.PartialLinearizations()[0], nil) // There is none if the first answer does not fit.
	longest := slices.MaxFunc(orders, func(a, b []int) int { return cmp.Compare(len(a), len(b)) })
	var m model
	for _, i := range longest {
		m, _ = m.step(requests[i])
	}
	var left []Request
	for i, r := range requests {
		if r.Outcome != Unknown && !slices.Contains(longest, i) {
			left = append(left, r)
		}
	}
	r := slices.MinFunc(left, func(a, b Request) int { return a.End.Compare(b.End) })
	return fmt.Sprintf("with the head at serial %d and the lock held by %s, this does not fit: %s, from %s to %s, %s (serial %d, lock %q, holder %q)",
		m.head.Serial, cmp.Or(m.holder, "nobody"), r.Kind, clock(r.Start), clock(r.End), r.Outcome, r.State.Serial, r.LockID, r.Holder)
}
