//go:build e2e

// Package history_test times diff, find and log as whole commands, with no index.
package history_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/pkg/events"
)

const pin = "--pin=" + fleet.Provider + "=" + fleet.Version

// timed runs a command with its output thrown away, and returns its time on the clock and on the processors.
func timed(b *testing.B, s *stack.Stack, args ...string) (wall, cpu float64) {
	cmd, start := s.Command(args...), time.Now()
	stack.Must(b, cmd.Run())
	return time.Since(start).Seconds(), (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkDiff reports, as "x/show", how many times longer diff of two files of 10,000 instances
// takes than show of one. They take turns, and each figure is a median.
func BenchmarkDiff(b *testing.B) {
	const instances, rounds = 10_000, 11
	for _, c := range []struct {
		name  string
		after fleet.State
	}{
		{"next serial", fleet.State{Instances: instances, Serial: 2}},
		{"300 serials on", fleet.State{Instances: instances, Serial: 301}},
		{"all different", fleet.State{Instances: instances, Serial: 1, Seed: 1}},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := stack.New(b, stack.Options{})
			s.CacheFleetSchemas()
			before, after := s.File(fleet.State{Instances: instances, Serial: 1}.Bytes()), s.File(c.after.Bytes())
			changes := strings.Count(s.CLI("diff", before, after, pin, "--json"), "\n")
			var show, diff, cpuRatio []float64
			for b.Loop() {
				for range rounds {
					showWall, showCPU := timed(b, s, "show", after, pin)
					diffWall, diffCPU := timed(b, s, "diff", before, after, pin)
					show, diff, cpuRatio = append(show, showWall), append(diff, diffWall), append(cpuRatio, diffCPU/showCPU)
				}
			}
			b.ReportMetric(float64(changes), "changes")
			b.ReportMetric(1000*median(show), "show-ms")
			b.ReportMetric(1000*median(diff), "diff-ms")
			b.ReportMetric(median(diff)/median(show), "x/show")
			b.ReportMetric(median(cpuRatio), "cpu-x/show")
		})
	}
}

// serve starts a server with the states that describe gives, all rendered.
func serve(b *testing.B, count, writers int, describe func(n int) (string, fleet.State)) *stack.Stack {
	s := stack.Run(b, stack.Options{Env: []string{"STATEMILL_INDEX=false"}})
	s.CacheFleetSchemas()
	client := s.Client()
	var group errgroup.Group
	group.SetLimit(writers)
	for n := range count {
		name, state := describe(n)
		ws := stack.Workspace(b, name)
		group.Go(func() error {
			_, err := client.Persist(b.Context(), events.Persist{Workspace: ws, State: state.Bytes()})
			return err
		})
	}
	stack.Must(b, group.Wait())
	for n := range count {
		name, _ := describe(n)
		s.Await(name, api.Latest, stack.Rendered)
	}
	return s
}

// report times a command on a server that has just started, and checks that it prints lines.
func report(b *testing.B, s *stack.Stack, name string, lines int, args ...string) {
	b.Run(name, func(b *testing.B) {
		s.Ingest.Restart()
		for b.Loop() {
			if got := strings.Count(s.CLI(args...), "\n"); got != lines {
				b.Fatalf("%d lines, want %d", got, lines)
			}
		}
		b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s")
		b.ReportMetric(s.Ingest.PeakMiB(), "server-MiB")
		s.Ingest.Kill()
		b.ReportMetric(s.Ingest.CPU().Seconds()/float64(b.N), "server-cpu-s")
	})
}

// BenchmarkFind searches 1,000 workspaces of 100 instances.
func BenchmarkFind(b *testing.B) {
	const workspaces, instances = 1000, 100
	s := serve(b, workspaces, 8, func(n int) (string, fleet.State) {
		return fmt.Sprintf("acme/w%d", n), fleet.State{Instances: instances, Seed: uint64(n), Serial: 1}
	})
	servers := strings.Fields(s.CLI("find", "--type", "aws_instance", "--workspaces", "acme/w500"))
	report(b, s, "id", 1, "find", servers[2])
	report(b, s, "type", workspaces*len(servers)/3, "find", "--type", "aws_instance")
	report(b, s, "provider", workspaces*instances, "find", "--provider", "aws")
}

// BenchmarkLog follows an output through 1,000 versions of 100 instances.
func BenchmarkLog(b *testing.B) {
	s := serve(b, 1000, 1, func(n int) (string, fleet.State) {
		return "acme/prod", fleet.State{Instances: 100, Serial: uint64(n + 1)}
	})
	report(b, s, "1000 versions", 1, "log", "acme/prod", "output.instances", "--json")
}
