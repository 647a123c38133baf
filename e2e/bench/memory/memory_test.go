//go:build e2e

// Package memory_test measures the peak resident size of serve, which Linux reports as VmHWM.
package memory_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/fixtures/fleet"
)

const (
	prod    = "acme/prod"
	readers = 24
	// A state with this many instances is 48 MB.
	instances = 20_000
	limitMiB  = 900
)

// request sends one request, and reads its reply to the end.
func request(b *testing.B, s *stack.Stack, method, path string, body []byte) error {
	req, err := http.NewRequestWithContext(b.Context(), method, s.URL()+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Close = true // A kept connection would not survive a restart of the server.
	req.SetBasicAuth("bench", stack.AdminToken)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	n, err := io.Copy(io.Discard, resp.Body)
	if err == nil && (resp.StatusCode != http.StatusOK || n == 0) {
		return fmt.Errorf("%s: %s, with %d bytes", path, resp.Status, n)
	}
	return err
}

// peakOfRequests restarts the server, sends the same request from many clients at once, and reports the peak.
func peakOfRequests(b *testing.B, s *stack.Stack, clients int, method, path string, body []byte) float64 {
	s.Ingest.Restart()
	for b.Loop() {
		var group errgroup.Group
		for range clients {
			group.Go(func() error { return request(b, s, method, path, body) })
		}
		stack.Must(b, group.Wait())
	}
	peak := s.Ingest.PeakMiB()
	b.ReportMetric(peak, "peak-MiB")
	return peak
}

func store(s *stack.Stack, state fleet.State) (id string) {
	return s.Await(prod, s.Push(prod, state.Bytes()).ID, stack.Rendered).ID
}

const latest = "/v1/workspaces/" + prod + "/versions/latest"

// largeSchemas returns a dump of about 20 MB, which is the size of the AWS provider's.
func largeSchemas() []byte {
	var attributes, types []string
	for n := range 250 {
		attributes = append(attributes, fmt.Sprintf(`"attribute_%d":{"type":"string","optional":true}`, n))
	}
	for n := range 1600 {
		types = append(types, fmt.Sprintf(`"large_%d":{"version":%[1]d,"block":{"attributes":{%s}}}`, n, strings.Join(attributes, ",")))
	}
	return fmt.Appendf(nil, `{"format_version":"1.0","provider_schemas":{"registry.terraform.io/acme/large":{"resource_schemas":{%s}}}}`, strings.Join(types, ","))
}

// BenchmarkReaderMemory sends 24 requests at once that each parse a 48 MB state, or two.
func BenchmarkReaderMemory(b *testing.B) {
	s := stack.Run(b, stack.Options{})
	s.CacheFleetSchemas()
	state := fleet.State{Instances: instances, Serial: 3, Lineage: "one"}
	unrelated := store(s, fleet.State{Instances: instances, Serial: 1, Lineage: "one", Seed: 1})
	previous := store(s, fleet.State{Instances: instances, Serial: 2, Lineage: "one"})
	store(s, state)
	for _, c := range []struct {
		name, method, path string
		body               []byte
	}{
		{"redacted", http.MethodGet, latest + "/json?redact", nil},
		{"fits", http.MethodGet, latest + "/fits", nil},
		{"posted fits", http.MethodPost, "/v1/schemas/fits", state.Bytes()},
		{"diff", http.MethodGet, latest + "/diff?from=" + prod + "@" + previous, nil},
		{"diff of unrelated states", http.MethodGet, latest + "/diff?from=" + prod + "@" + unrelated, nil},
		{"log", http.MethodGet, "/v1/workspaces/" + prod + "/log?address=output.instances", nil},
		{"find", http.MethodGet, "/v1/find?provider=aws", nil},
		{"import", http.MethodPost, "/v1/schemas?pin=acme/large=1.0.0", largeSchemas()},
	} {
		b.Run(c.name, func(b *testing.B) {
			if peak := peakOfRequests(b, s, readers, c.method, c.path, c.body); peak > limitMiB {
				b.Errorf("the peak of %.0f MiB is over %d", peak, limitMiB)
			}
		})
	}
}

// BenchmarkLargeStateMemory renders and reads states of 243 MB, each of which takes a whole allowance.
func BenchmarkLargeStateMemory(b *testing.B) {
	s := stack.Run(b, stack.Options{})
	s.CacheFleetSchemas()
	var ids []string
	for _, c := range []struct {
		name     string
		versions int
	}{{"one render", 1}, {"four renders", 4}} {
		b.Run(c.name, func(b *testing.B) {
			s.Ingest.Restart()
			for b.Loop() {
				for range c.versions {
					ids = append(ids, store(s, fleet.State{Instances: 100_000, Serial: uint64(len(ids) + 1)}))
				}
			}
			b.ReportMetric(s.Ingest.PeakMiB(), "peak-MiB")
		})
	}
	if len(ids) < 2 {
		return
	}
	b.Run("four redacted reads", func(b *testing.B) { peakOfRequests(b, s, 4, http.MethodGet, latest+"/json?redact", nil) })
	b.Run("four diffs", func(b *testing.B) {
		peakOfRequests(b, s, 4, http.MethodGet, latest+"/diff?from="+prod+"@"+ids[len(ids)-2], nil)
	})
}
