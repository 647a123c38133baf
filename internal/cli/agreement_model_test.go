package cli

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/server/servertest"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/pkg/events"
)

type versionKind int

const (
	plainVersion versionKind = iota
	asideVersion
	encryptedVersion
	newerFormatVersion
	damagedVersion
)

// modelValues is how many resources, outputs and values a model has.
const modelValues = 4

func modelValue(n int) string { return fmt.Sprintf("planted-value-%d-end", n) }

// modelVersion is a version as the test wrote it, from which it works out every answer by itself.
type modelVersion struct {
	id     string
	serial int
	kind   versionKind
	// inputs has the value that each resource holds, and marked whether each value's output is sensitive.
	inputs map[int]int
	marked map[int]bool
}

func (v *modelVersion) readable() bool { return v.kind == plainVersion || v.kind == asideVersion }

func (v *modelVersion) state() []byte {
	type object = map[string]any
	outputs, resources := object{}, []object{}
	for n, marked := range v.marked {
		outputs[fmt.Sprint("o", n)] = object{"value": modelValue(n), "type": "string", "sensitive": marked}
	}
	for n, value := range v.inputs {
		resources = append(resources, object{
			"mode": "managed", "type": "terraform_data", "name": fmt.Sprint("r", n), "provider": `provider["terraform.io/builtin/terraform"]`,
			"instances": []object{{"attributes": object{"id": fmt.Sprint("id-", n), "input": object{"value": modelValue(value), "type": "string"}}}},
		})
	}
	state := object{"version": 4, "serial": v.serial, "lineage": "l", "outputs": outputs, "resources": resources}
	switch v.kind {
	case encryptedVersion:
		state = object{"serial": v.serial, "lineage": "l", "encrypted_data": "AAAA", "encryption_version": "v0"}
	case newerFormatVersion:
		state["version"] = 5
	case asideVersion:
		state["lineage"] = "another"
	}
	text, _ := json.Marshal(state)
	return text
}

func (v *modelVersion) holds(value int) bool {
	_, found := v.marked[value]
	for _, held := range v.inputs {
		found = found || held == value
	}
	return found
}

// model is a workspace's versions, oldest first.
type model struct {
	random   *rand.Rand
	ws       events.Workspace
	versions []*modelVersion
	serial   int
	// written also has the versions that were deleted.
	written []*modelVersion
}

// write adds a version of one of the kinds.
func (m *model) write(t *testing.T, s *servertest.Server, kinds ...versionKind) {
	t.Helper()
	m.serial++
	v := &modelVersion{serial: m.serial, kind: kinds[m.random.IntN(len(kinds))], inputs: map[int]int{}, marked: map[int]bool{}}
	for n := range modelValues {
		if m.random.IntN(4) > 0 {
			v.inputs[n] = m.random.IntN(modelValues)
		}
		if m.random.IntN(4) > 0 {
			v.marked[n] = m.random.IntN(3) == 0
		}
	}
	m.versions, m.written = append(m.versions, v), append(m.written, v)
	if v.kind == asideVersion {
		v.id = fmt.Sprint("aside-", v.serial)
		past := api.PastVersion{Workspace: m.ws, ID: v.id, Time: time.Now(), Source: api.Source{Kind: api.FromDir}, Notify: true}
		_, err := s.Client.AddHistory(t.Context(), past, client.Bytes(v.state()))
		ledgertest.Must(t, err)
		return
	}
	stored := s.Append(t, m.ws, v.state())
	if v.id = stored.ID; v.kind == damagedVersion {
		ledgertest.Must(t, s.Catalog.DeleteRaw(t.Context(), stored))
	}
}

// deleteOne deletes any version but the oldest, which keeps the others aside, and the head.
func (m *model) deleteOne(t *testing.T, s *servertest.Server) {
	t.Helper()
	n := 1 + m.random.IntN(len(m.versions)-1)
	if slices.ContainsFunc(m.versions[n+1:], func(v *modelVersion) bool { return v.kind != asideVersion }) {
		output, err := run(t, s, "delete", m.ws.String()+"@"+m.versions[n].id, "--yes")
		if err != nil {
			t.Fatal(output, err)
		}
		m.versions = slices.Delete(m.versions, n, n+1)
	}
}

// before returns the version before, or an empty one, and how many it passed over.
func (m *model) before(v *modelVersion) (_ *modelVersion, passed int) {
	for _, older := range slices.Backward(m.versions[:slices.Index(m.versions, v)]) {
		if older.kind == plainVersion {
			return older, passed
		}
		if older.kind != asideVersion {
			passed++
		}
	}
	return &modelVersion{}, passed
}

func (m *model) counts(v *modelVersion) (c api.Counts) {
	before, _ := m.before(v)
	for n := range modelValues {
		old, had := before.inputs[n]
		switch now, has := v.inputs[n]; {
		case has && !had:
			c.Added++
		case had && !has:
			c.Removed++
		case old != now:
			c.Changed++
		}
		wasMarked, had := before.marked[n]
		if isMarked, has := v.marked[n]; has != had || isMarked != wasMarked {
			c.Outputs++
		}
	}
	return c
}

// hiddenWith returns the version whose marks all the others hide. If that is damaged, nothing may be shown.
func (m *model) hiddenWith() *modelVersion {
	for _, v := range slices.Backward(m.versions) {
		if v.kind == plainVersion || v.kind == damagedVersion {
			return v
		}
	}
	return &modelVersion{}
}

// later returns the versions whose marks v must hide. One that is aside hides those of all.
func (m *model) later(v *modelVersion) []*modelVersion {
	if v.kind == asideVersion {
		return m.written
	}
	return m.written[slices.Index(m.written, v):]
}

// marksKnown reports whether every version that v must hide the marks of could be read.
func (m *model) marksKnown(v *modelVersion) bool {
	return !slices.ContainsFunc(m.later(v), func(l *modelVersion) bool { return l.kind == damagedVersion && slices.Contains(m.versions, l) })
}

func (m *model) hides(v *modelVersion, value int) bool {
	return !m.marksKnown(v) || slices.ContainsFunc(m.later(v), func(l *modelVersion) bool { return l.readable() && l.marked[value] })
}
