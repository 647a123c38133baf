//go:build e2e

package inventory_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/pkg/events"
)

func middle(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkScale times commands, views and a write on two installations in turn. The first has 100 workspaces of 3 versions,
// and one of 500. The second has ten times the workspaces, and ten times the versions in that one.
func BenchmarkScale(b *testing.B) {
	const long = "acme/long"
	small := func(n, serial int) fleet.State {
		return fleet.State{Instances: 10, Seed: uint64(n), Serial: uint64(serial)}
	}
	serial := 1_000_000
	write := func(e estate) {
		serial++
		e.Send(stack.AdminToken, "POST /v1/workspaces/"+long+"/state", string(small(0, serial).Bytes())).Expect(b, http.StatusOK, "")
	}
	var estates []estate
	for _, factor := range []int{1, 10} {
		e := newEstateOf(b, func(s *stack.Stack) {
			fillEach(b, s, 100*factor, 3, workspace, small)
			fillEach(b, s, 1, 500*factor, func(int) events.Workspace { return stack.Workspace(b, long) }, small)
		})
		write(e)
		e.Await(long, api.Latest, stack.Rendered)
		estates = append(estates, e)
	}
	const inApply = "a write in an apply"
	work := map[string]func(estate){"a write straight after another": write, inApply: write}
	for _, line := range []string{
		"status", "versions WS", "get WS", "get WS --redact", "output WS", "diff WS@latest~1 WS@latest", "log WS", "log WS output.instances", "export WS --resources",
		"find --type aws_instance", "find --type aws_instance --history", "changes", "schemas list", "failed", "rerender WS@latest", "delete WS --before 2000-01-01 --dry-run",
	} {
		work[line] = func(e estate) { e.CLI(strings.Fields(strings.ReplaceAll(line, "WS", long))...) }
	}
	work["query"] = func(e estate) { e.CLI("query", "SELECT type, count(*) FROM resources GROUP BY type") }
	for _, path := range []string{"/", "/ui/workspaces", "/ui/changes", "/ui/usage", "/ui/schemas", "/ui/search?q=absent", "WS", "WS/versions", "WS/diff", "WS/resource?address=output.instances"} {
		work["the page "+path] = func(e estate) { e.get(strings.Replace(path, "WS", "/ui/workspaces/"+long, 1), "") }
	}
	for _, name := range slices.Sorted(maps.Keys(work)) {
		var milliseconds [2][]float64
		var ratios []float64
		for round := range 7 {
			for n, e := range estates {
				// Both are at rest, since they share the processors.
				for _, other := range estates {
					other.Await(long, api.Latest, stack.Rendered)
					other.AwaitIndex()
				}
				// An apply reads the state first, and comes some time after the one before.
				if name == inApply {
					time.Sleep(3500 * time.Millisecond)
					e.get("/v1/workspaces/"+long+"/state", "")
				}
				start := time.Now()
				work[name](e)
				milliseconds[n] = append(milliseconds[n], time.Since(start).Seconds()*1000)
			}
			ratios = append(ratios, milliseconds[1][round]/milliseconds[0][round])
		}
		fmt.Printf("%s: %s takes %.0f and %.0f ms; ratio %.2f (%.2f to %.2f)\n",
			b.Name(), name, middle(milliseconds[0]), middle(milliseconds[1]), middle(ratios), slices.Min(ratios), slices.Max(ratios))
	}
}
