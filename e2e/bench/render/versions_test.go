//go:build e2e

package render

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"iter"
	"maps"
	"path"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/fixtures/fleet"
)

// providerVersions yields count versions of the AWS provider: the real releases, and between each two of
// them, ones in which the later release's types and attributes arrive a few at a time.
func providerVersions(b *testing.B, count int) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		load := func(version string) map[string]object {
			sections := decode[dump](b, realDump(b, version)).Providers[fleet.Provider]
			for _, section := range sections {
				removeDescriptions(section)
			}
			return sections
		}
		emit := func(version string, sections map[string]object) bool {
			text, err := json.Marshal(dump{FormatVersion: "1.0", Providers: map[string]map[string]object{fleet.Provider: sections}})
			stack.Must(b, err)
			return yield(version, text)
		}
		from, gaps := load(releases[0]), len(releases)-1
		for gap := range gaps {
			to := load(releases[gap+1])
			steps := (count - 1 + gap) / gaps
			for step := range steps {
				version := releases[gap]
				if step > 0 {
					version = fmt.Sprint(strings.TrimSuffix(version, path.Ext(version)), ".", 100+step)
				}
				if !emit(version, between(from, to, step, steps)) {
					return
				}
			}
			from = to
		}
		emit(fleet.Version, from)
	}
}

func between(from, to map[string]object, step, steps int) map[string]object {
	arrived := func(name string) bool { return int(crc32.ChecksumIEEE([]byte(name)))%(steps-1) < step }
	mixed := map[string]object{}
	for _, section := range []string{"resource_schemas", "data_source_schemas", "resource_identity_schemas"} {
		types := object{}
		maps.Copy(types, from[section])
		for name, later := range to[section] {
			earlier, known := types[name].(object)
			switch {
			case arrived(name):
				types[name] = later
			case known && earlier["block"] != nil:
				block, attributes := maps.Clone(earlier["block"].(object)), object{}
				old, _ := block["attributes"].(object)
				maps.Copy(attributes, old)
				added, _ := later.(object)["block"].(object)["attributes"].(object)
				for attribute, schema := range added {
					if old[attribute] == nil && arrived(name+"."+attribute) {
						attributes[attribute] = schema
					}
				}
				block["attributes"] = attributes
				types[name] = object{"version": earlier["version"], "block": block}
			}
		}
		mixed[section] = types
	}
	return mixed
}
