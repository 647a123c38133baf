package jsonstate_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/statemill/statemill/pkg/jsonstate"
)

// repeat joins count texts with commas. They come in a scrambled order, so that sorting has work to do.
func repeat(count int, format string) string {
	texts := make([]string, count)
	for i := range texts {
		texts[i] = fmt.Sprintf(format, i*7919%count)
	}
	return strings.Join(texts, ",")
}

func manyModules(n int) []byte {
	return stateOf(repeat(n, `{"module":"module.m[\"k%d\"]",`+server(`{"id":"x"}`)[1:]))
}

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

// BenchmarkAgainstTokenLoop reports, as "x/tokens", how many times longer a render takes than
// reading every token with jsontext. Run it with -cpu 1. STATEMILL_BENCH_STATE and
// STATEMILL_BENCH_SCHEMAS name a state and a dump to use in place of the generated ones.
func BenchmarkAgainstTokenLoop(b *testing.B) {
	state, dump := indentedFleet(b), read(b, "testdata/schemas.json")
	if path := os.Getenv("STATEMILL_BENCH_STATE"); path != "" {
		state, dump = read(b, path), read(b, os.Getenv("STATEMILL_BENCH_SCHEMAS"))
	}
	schemas := parseSchemas(b, dump)
	b.SetBytes(int64(len(state)))
	b.ReportMetric(compareTimes(b, func() { discard(b, state, schemas, jsonstate.Options{MinFidelity: jsonstate.Exact}) }, func() {
		d := jsontext.NewDecoder(bytes.NewBuffer(state), jsontext.AllowDuplicateNames(true))
		var err error
		for err == nil {
			_, err = d.ReadToken()
		}
		if !errors.Is(err, io.EOF) {
			b.Fatal(err)
		}
	}), "x/tokens")
}

func indentedFleet(b *testing.B) []byte {
	b.Helper()
	text := jsontext.Value(stateOf(resource("any_server", repeat(10_000, `{"index_key":%[1]d,"schema_version":1,"attributes":{
		"extra":null,"id":"arn:any:server:eu-west-1:123456789012:%[1]d","names":["api","web-%[1]d"],"password":"password-%[1]d",
		"ports":[80,443],"public":true,"rules":[{"note":"from the office","port":22},{"note":"from anywhere","port":443}],"size":%[1]d,
		"tags":{"Name":"web-%[1]d","Policy":"{\"Effect\":\"Allow\"}","Team":"payments"},"zones":["eu-west-1a","eu-west-1b"]},
		"sensitive_attributes":[],"private":"bnVsbA==","dependencies":["module.net.any_note.a"]}`))))
	if err := text.Indent(jsontext.WithIndent("  ")); err != nil {
		b.Fatal(err)
	}
	return text
}

func discard(b *testing.B, state []byte, schemas jsonstate.Schemas, opts jsonstate.Options) {
	b.Helper()
	if _, err := jsonstate.Render(b.Context(), io.Discard, state, schemas, opts); err != nil {
		b.Fatal(err)
	}
}

// compareTimes benchmarks subject, and returns its total time over that of baseline. They take
// turns, so that other load on the machine slows both.
func compareTimes(b *testing.B, subject, baseline func()) float64 {
	b.Helper()
	var base time.Duration
	for b.Loop() {
		subject()
		b.StopTimer()
		start := time.Now()
		baseline()
		base += time.Since(start)
		b.StartTimer()
	}
	return float64(b.Elapsed()) / float64(base)
}
