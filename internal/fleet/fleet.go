// Package fleet generates raw states that look like those of a company's AWS services, for tests
// and benchmarks. Every value is made up. Terraform renders them with the real provider.
package fleet

import (
	"bufio"
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"io"
	"math/rand/v2"
)

// The provider that the states are written for.
const (
	Provider = "registry.terraform.io/hashicorp/aws"
	Version  = "6.46.0"
	// LockFile pins the provider.
	LockFile = "provider \"" + Provider + "\" {\n  version = \"" + Version + "\"\n}\n"
)

//go:embed schemas.json
var schemas string

// Schemas returns what `terraform providers schema -json` prints for the provider, cut down to the
// fleet's types and without descriptions. BenchmarkFleetSchemas in e2e/bench/render writes it.
func Schemas() []byte { return []byte(schemas) }

// Pins returns the provider's pin.
func Pins() map[string]string { return map[string]string{Provider: Version} }

// State describes a raw state. The same description always gives the same bytes.
type State struct {
	// Instances is the number of resource instances. Each takes about 2.4 KB.
	Instances int
	// Lineage is a UUID made from Seed if it is empty.
	Lineage string
	// Serial also decides what has changed: each differs from the one before in about three instances.
	Serial uint64
	// Seed decides the names, IDs and secrets.
	Seed uint64
}

// Bytes returns the state.
func (s State) Bytes() []byte {
	const room = 2600
	out := bytes.NewBuffer(make([]byte, 0, (s.Instances+4)*room))
	_ = s.Write(out) // A buffer does not fail.
	return out.Bytes()
}

// Write writes the state as Terraform lays it out, in constant memory.
func (s State) Write(w io.Writer) error {
	out := bufio.NewWriterSize(w, 64<<10)
	v := &values{state: s, random: rand.NewPCG(s.Seed, 0)}
	fmt.Fprintf(out, header, s.Serial, cmp.Or(s.Lineage, string(v.uuid(nil))), v.hex(nil, 32), s.Instances)
	all := resources()
	var text []byte
	for n, done := 0, 0; done < s.Instances; n++ {
		r := all[n%len(all)]
		v.service = n / len(all)
		if n > 0 {
			text = append(text, ',')
		}
		text = r.head.fill(text, v)
		for key := range min(r.count, s.Instances-done) {
			if key > 0 {
				text = append(text, ',')
			}
			v.start(done, key)
			text = r.instance.fill(text, v)
			done++
		}
		if _, err := out.Write(append(text, "\n      ]\n    }"...)); err != nil {
			return err
		}
		text = text[:0]
	}
	fmt.Fprint(out, "\n  ],\n  \"check_results\": null\n}\n")
	return out.Flush()
}

const header = `{
  "version": 4,
  "terraform_version": "1.15.5",
  "serial": %d,
  "lineage": %q,
  "outputs": {
    "deploy_token": {
      "value": "%s",
      "type": "string",
      "sensitive": true
    },
    "instances": {
      "value": %d,
      "type": "number"
    }
  },
  "resources": [`
