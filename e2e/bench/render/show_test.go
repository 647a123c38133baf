//go:build e2e

package render

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/fixtures/fleet"
)

// source is a program that prints a state of so many instances, to use in place of the project's fleet.
var source = os.Getenv("STATEMILL_BENCH_FLEET")

func fleetState(b *testing.B, instances int) []byte {
	b.Helper()
	if source == "" {
		return fleet.State{Instances: instances, Serial: 1}.Bytes()
	}
	state, err := exec.Command(source, strconv.Itoa(instances)).Output()
	stack.Must(b, err)
	return state
}

// releases are the real ones, oldest first.
var releases = []string{"2.70.0", "3.74.1", "4.67.0", "5.100.0", fleet.Version}

// usage is the median time of some runs, their largest peak of memory, and what the last one printed.
type usage struct {
	seconds, peakMiB float64
	output           [sha256.Size]byte
}

type meter struct {
	b       *testing.B
	program string
}

func newMeter(b *testing.B) meter { return meter{b, stack.Build(b, "./e2e/bench/measure")} }

func (m meter) run(runs int, cmd *exec.Cmd) (u usage) {
	m.b.Helper()
	out := filepath.Join(m.b.TempDir(), "out")
	defer os.Remove(out)
	times := make([]float64, runs)
	for i := range times {
		measured := exec.Command(m.program, append([]string{out}, cmd.Args...)...)
		measured.Dir, measured.Env = cmd.Dir, cmd.Env
		result := stack.Capture(m.b, measured)
		var peak float64
		if _, err := fmt.Sscan(result.Out, &times[i], &peak); err != nil {
			m.b.Fatalf("%s: %s", cmd, result.Err)
		}
		u.peakMiB = max(u.peakMiB, peak)
	}
	slices.Sort(times)
	printed, err := os.ReadFile(out)
	stack.Must(m.b, err)
	u.seconds, u.output = times[runs/2], sha256.Sum256(printed)
	return u
}

// BenchmarkShow times whole processes in turn, and checks that they print the same bytes.
func BenchmarkShow(b *testing.B) {
	m, s := newMeter(b), stack.New(b, stack.Options{})
	terraform, tofu := awsProject(b, "terraform", fleet.Version), awsProject(b, "tofu", fleet.Version)
	b.Run("read the provider once", func(b *testing.B) {
		cold := m.run(1, s.Command("schemas", "add", terraform.Dir))
		b.ReportMetric(cold.seconds, "s")
	})
	s.CLI("schemas", "add", terraform.Dir)
	for _, version := range releases[:len(releases)-1] {
		s.CLI("schemas", "import", s.File(realDump(b, version)), "--pin", fleet.Provider+"="+version)
	}
	lockFile := s.File([]byte(fleet.LockFile))

	for _, c := range []struct{ instances, runs, rounds int }{{100, 21, 5}, {10_000, 9, 5}, {100_000, 3, 1}} {
		b.Run(fmt.Sprint(c.instances, " instances"), func(b *testing.B) {
			path, figures := s.File(fleetState(b, c.instances)), map[string][]float64{}
			add := func(name string, value float64) { figures[name] = append(figures[name], value) }
			show := s.Command("show", path, "--lock-file", lockFile, "--min-fidelity", "exact")
			for round := range c.rounds {
				pinned := m.run(c.runs, show)
				inferred := m.run(c.runs, s.Command("show", path, "--min-fidelity", "inferred"))
				add("ms", 1000*pinned.seconds)
				add("MiB", pinned.peakMiB)
				if *alone {
					continue
				}
				real := m.run(1, terraform.Command("show", "-json", path))
				if pinned.output != real.output || inferred.output != real.output {
					b.Error("statemill and Terraform print different bytes")
				}
				add("terraform-s", real.seconds)
				add("terraform-MiB", real.peakMiB)
				add("x-faster", real.seconds/pinned.seconds)
				add("inferred-x-faster", real.seconds/inferred.seconds)
				if round == 0 && c.instances < 100_000 {
					add("tofu-s", m.run(1, tofu.Command("show", "-json", path)).seconds)
				}
			}
			for _, name := range slices.Sorted(maps.Keys(figures)) {
				values := slices.Sorted(slices.Values(figures[name]))
				fmt.Printf("%s: %s is %.4g (%.4g to %.4g)\n", b.Name(), name, values[len(values)/2], values[0], values[len(values)-1])
			}
		})
	}
}
