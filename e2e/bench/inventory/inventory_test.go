//go:build e2e

package inventory_test

import (
	"cmp"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/server/wiring"
	"github.com/statemill/statemill/pkg/events"
)

var largest = flag.Int("workspaces", 2000, "the size of the larger estate")

// estate is the four programs, with an index that has caught up.
type estate struct {
	*stack.Stack
	b      *testing.B
	client *client.Client
	// rebuild is how long the index took.
	rebuild time.Duration
}

func newEstate(b *testing.B, workspaces int) estate {
	return newEstateOf(b, func(s *stack.Stack) { fill(b, s, workspaces) })
}

func newEstateOf(b *testing.B, fill func(*stack.Stack)) estate {
	s := stack.Run(b, stack.Options{Split: true, Indexed: true})
	s.CacheFleetSchemas()
	s.Index.Stop()
	fill(s)
	e, start := estate{Stack: s, b: b, client: s.Client()}, time.Now()
	s.Index.Restart()
	for {
		status, err := e.client.Status(b.Context())
		stack.Must(b, err)
		if status.Index.State == api.IndexCurrent {
			break
		}
		time.Sleep(250 * time.Millisecond)
	}
	e.rebuild = time.Since(start)
	return e
}

func (e estate) find(search api.Search) []api.Found {
	search.Workspaces = cmp.Or(search.Workspaces, "*")
	found, err := iters.Collect(e.client.Find(e.b.Context(), search))
	stack.Must(e.b, err)
	return found
}

// get times a request, whose reply must have a text.
func (e estate) get(path, text string) time.Duration {
	start := time.Now()
	e.Send(stack.AdminToken, "GET "+path, "").Expect(e.b, http.StatusOK, text)
	return time.Since(start)
}

func median(rounds int, measure func(round int) time.Duration) (milliseconds float64) {
	times := make([]time.Duration, rounds)
	for n := range times {
		times[n] = measure(n)
	}
	slices.Sort(times)
	return times[rounds/2].Seconds() * 1000
}

// BenchmarkIndex times requests as a client on loopback sees them, through ingest.
func BenchmarkIndex(b *testing.B) {
	for _, workspaces := range []int{*largest / 10, *largest} {
		b.Run(fmt.Sprint(workspaces, " workspaces"), func(b *testing.B) {
			e := newEstate(b, workspaces)
			b.ReportMetric(float64(workspaces*versions)/e.rebuild.Seconds(), "rebuilt/s")
			info, err := os.Stat(filepath.Join(e.Dir, wiring.IndexFile))
			stack.Must(b, err)
			b.ReportMetric(float64(info.Size())/(1<<20), "file-MiB")

			ids := make([]string, 101)
			for n := range ids {
				ids[n] = e.find(api.Search{Type: "aws_instance", Workspaces: pattern.Pattern(workspace(n * workspaces / len(ids)).String())})[0].ID
			}
			for name, query := range map[string]string{"id-ms": "", "id-ever-ms": "&history=true"} {
				b.ReportMetric(median(len(ids), func(n int) time.Duration { return e.get("/v1/find?id="+ids[n]+query, ids[n]) }), name)
			}

			commonest, err := e.client.Query(b.Context(), "SELECT type, count(*) FROM resources GROUP BY type ORDER BY 2 DESC LIMIT 1")
			stack.Must(b, err)
			b.Logf("the commonest type, which the filters read, and its instances: %s", commonest.Rows[0])
			commonType := strings.Trim(string(commonest.Rows[0][0]), `"`)
			b.ReportMetric(median(11, func(int) time.Duration { return e.get("/v1/find?type="+commonType+"&where=tags.Team=none", "") }), "where-ms")
			b.ReportMetric(median(11, func(int) time.Duration {
				start := time.Now()
				_, err := e.client.Query(b.Context(), "SELECT address FROM resources WHERE type = '"+commonType+"' AND attributes ->> '$.tags.Team' = 'none'")
				stack.Must(b, err)
				return time.Since(start)
			}), "query-ms")
			b.ReportMetric(median(3, func(int) time.Duration { return e.get("/v1/changes", "changed") }), "day-of-changes-ms")

			// SQL never reads blobs, so this waits for the index itself.
			var slowest time.Duration
			for n := range 21 {
				start := time.Now()
				written, err := e.client.Persist(b.Context(), events.Persist{Workspace: workspace(n), State: stateOf(n, versions+1).Bytes()})
				stack.Must(b, err)
				for found := false; !found; {
					table, err := e.client.Query(b.Context(), fmt.Sprintf("SELECT 1 FROM workspaces WHERE name = '%s' AND version_id = '%s'", workspace(n), written.ID))
					stack.Must(b, err)
					found = len(table.Rows) > 0
				}
				slowest = max(slowest, time.Since(start))
			}
			b.ReportMetric(slowest.Seconds()*1000, "live-at-worst-ms")
			b.ReportMetric(e.Index.PeakMiB(), "index-MiB")
		})
	}
}
