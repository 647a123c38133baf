package jsonstate_test

import (
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/statemill/statemill/pkg/jsonstate"
)

// BenchmarkAwkward reports, as "x/10x", how many times longer a state ten times the size takes.
func BenchmarkAwkward(b *testing.B) {
	marked := func(attribute, values, key string) func(int) []byte {
		return func(n int) []byte {
			return stateOf(server(fmt.Sprintf(attribute, repeat(n, values)), `"sensitive_attributes":[`+repeat(n, key)+`]`))
		}
	}
	for _, c := range []struct {
		name   string
		state  func(n int) []byte
		redact bool
	}{
		{name: "set", state: func(n int) []byte { return stateOf(server(`{"rules":[` + repeat(n, `{"note":"n","port":%d}`) + `]}`)) }},
		{name: "set of ties", state: func(n int) []byte { return stateOf(server(`{"rules":[` + repeat(n, `{"port":1000000000%06d}`) + `]}`)) }},
		{name: "modules", state: manyModules},
		{name: "paths into a map", state: marked(`{"tags":{%s}}`, `"k%d":"v"`,
			`[{"type":"get_attr","value":"tags"},{"type":"index","value":{"value":"k%d","type":"string"}}]`)},
		{name: "paths into a set", state: marked(`{"names":[%s]}`, `"k%d"`,
			`[{"type":"get_attr","value":"names"},{"type":"index","value":{"value":"k%d","type":"string"}}]`)},
		{name: "secrets", redact: true, state: func(n int) []byte {
			return stateOf(resource("any_server", repeat(n,
				`{"index_key":%[1]d,"schema_version":1,"attributes":{"password":"password-%06[1]d","id":"not password-x%[1]d"}}`)))
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			schemas, opts := testSchemas(b), jsonstate.Options{Redact: c.redact, MinFidelity: jsonstate.Exact}
			small, large := c.state(1000), c.state(10_000)
			ratio := compareTimes(b, func() { discard(b, large, schemas, opts) }, func() {
				for range 10 {
					discard(b, small, schemas, opts)
				}
			})
			b.ReportMetric(10*ratio, "x/10x")
		})
	}
}

func discard(b *testing.B, state []byte, schemas jsonstate.Schemas, opts jsonstate.Options) {
	b.Helper()
	if _, err := jsonstate.Render(b.Context(), io.Discard, state, schemas, opts); err != nil {
		b.Fatal(err)
	}
}

// compareTimes benchmarks subject, and returns its median time over that of baseline. They take
// turns, so that a change in the machine's speed affects them alike.
func compareTimes(b *testing.B, subject, baseline func()) float64 {
	b.Helper()
	timed := func(run func()) time.Duration {
		start := time.Now()
		run()
		return time.Since(start)
	}
	var own, base []time.Duration
	for b.Loop() {
		own = append(own, timed(subject))
		b.StopTimer()
		base = append(base, timed(baseline))
		b.StartTimer()
	}
	slices.Sort(own)
	slices.Sort(base)
	return float64(own[len(own)/2]) / float64(base[len(base)/2])
}
