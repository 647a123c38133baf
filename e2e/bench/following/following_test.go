//go:build e2e

// Package following_test measures serve while it follows a large bucket on SeaweedFS, which shares the machine with it.
package following_test

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sync/errgroup"

	"github.com/statemill/statemill/e2e/s3test"
	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

const (
	keys      = 10_000
	instances = 10
	// A folder costs more to follow than a whole bucket, because its named workspaces are listed apart, under env:/.
	folder = "prod"
	// samples is how many idle polls, and how many changes, are measured.
	samples = 11

	maxIdleRequests = 12
)

type bench struct {
	*stack.Stack
	b      *testing.B
	client *s3.Client
	bucket string
	meter  *meter
}

// key puts 100 states in each folder. To list one key's versions, SeaweedFS reads the whole of its folder.
func key(n int) string { return fmt.Sprintf("%s/team-%02d/app-%02d.tfstate", folder, n/100, n%100) }

func workspace(n int) string { return fmt.Sprintf("acme/team-%02d-app-%02d", n/100, n%100) }

func (s bench) put(n int, serial uint64) error {
	state := fleet.State{Instances: instances, Seed: uint64(n), Serial: serial}.Bytes()
	_, err := s.client.PutObject(s.b.Context(), &s3.PutObjectInput{Bucket: &s.bucket, Key: new(key(n)), Body: bytes.NewReader(state)})
	return err
}

func (s bench) hook() {
	if reply := s.Send(stack.AdminToken, "POST /v1/hooks/bucket", ""); reply.Status >= http.StatusMultipleChoices {
		s.b.Fatalf("the hook got %d: %s", reply.Status, reply.Body)
	}
}

// nextPoll asks for a poll, and returns its start. The poll before it has then ended.
func (s bench) nextPoll() pollStart {
	s.hook()
	return s.meter.awaitPoll()
}

// awaitIdle returns once a poll has ended, having followed every key, and no job is left.
func (s bench) awaitIdle(poll pollStart) {
	client := s.Client()
	ledgertest.Eventually(s.b, "the server is idle", func() bool {
		status, err := client.Status(s.b.Context())
		stack.Must(s.b, err)
		source := status.Sources[0]
		if source.Workspaces != keys || source.Errors > 0 || status.Failed > 0 {
			s.b.Fatalf("not every key is followed: %+v", status)
		}
		return source.LastPoll.After(poll.time) && source.LagSeconds == 0 &&
			!slices.ContainsFunc(status.Queues, func(q api.Backlog) bool { return q.Jobs > 0 })
	})
}

func (s bench) countRendered() (n int) {
	for ws, err := range s.Client().Matching(s.b.Context(), "*") {
		stack.Must(s.b, err)
		if ws.Latest != nil && ws.Latest.Render.Status == api.Rendered {
			n++
		}
	}
	return n
}

// change writes a new version of a key, and returns the time from the hook until it is rendered.
func (s bench) change(n int) time.Duration {
	stack.Must(s.b, s.put(n, 2))
	begin := time.Now()
	s.hook()
	v := s.Await(workspace(n), api.Latest, func(v api.Version) bool { return v.Serial == 2 && stack.Rendered(v) })
	if v.Render.Status != api.Rendered {
		s.b.Fatalf("%s has no JSON state: %+v", workspace(n), v.Render)
	}
	return time.Since(begin)
}

func BenchmarkFollowing(b *testing.B) {
	server := s3test.Start(b)
	s := bench{b: b, client: server.Client, bucket: server.VersionedBucket(b), meter: startMeter(b, server.Endpoint)}
	var writers errgroup.Group
	writers.SetLimit(8)
	for n := range keys {
		writers.Go(func() error { return s.put(n, 1) })
	}
	stack.Must(b, writers.Wait())

	// After the first poll, only a hook starts one. Loading history would add its requests to those of the polls.
	s.Stack = stack.New(b, stack.Options{})
	s.CacheFleetSchemas()
	s.Ingest = s.Start("statemill", "serve", "--watch-org=acme", "--watch-interval=24h", "--watch-history=0",
		"--watch-bucket="+strings.Replace(server.URL(s.bucket+"/"+folder), server.Endpoint, s.meter.url, 1))
	first := s.meter.awaitPoll()
	second := s.nextPoll()
	s.awaitIdle(second)
	b.ReportMetric(second.time.Sub(first.time).Seconds(), "first-poll-s")
	b.ReportMetric(float64(second.requests-first.requests)/keys, "first-poll-requests/key")
	b.ReportMetric(time.Since(first.time).Seconds(), "all-rendered-s")

	if rendered := s.countRendered(); rendered != keys {
		b.Fatalf("%d workspaces are rendered, want %d", rendered, keys)
	}

	var idlePolls []time.Duration
	idleRequests, previous := 0, second
	for range samples {
		next := s.nextPoll()
		s.awaitIdle(next)
		idlePolls = append(idlePolls, time.Since(next.time))
		idleRequests, previous = max(idleRequests, next.requests-previous.requests), next
	}
	if idleRequests > maxIdleRequests {
		b.Fatalf("an idle poll took %d requests, want at most %d", idleRequests, maxIdleRequests)
	}
	slices.Sort(idlePolls)
	b.ReportMetric(float64(idleRequests), "requests/idle-poll")
	b.ReportMetric(float64(idlePolls[samples/2].Milliseconds()), "idle-poll-p50-ms")

	// The changed keys are spread from the first page of the listing to the last. Each comes right after
	// a poll, so its time includes the short pause that the server keeps between polls.
	var latencies []time.Duration
	for i := range samples {
		latencies = append(latencies, s.change(i*(keys-1)/(samples-1)))
	}
	slices.Sort(latencies)
	median, worst := latencies[samples/2], latencies[samples-1]
	b.ReportMetric(float64(median.Milliseconds()), "hook-p50-ms")
	b.ReportMetric(float64(worst.Milliseconds()), "hook-worst-ms")
	b.ReportMetric(s.Ingest.PeakMiB(), "serve-MiB")
}
