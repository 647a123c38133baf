package jsonstate

import (
	"slices"

	"github.com/statemill/statemill/pkg/internal/address"
	"github.com/statemill/statemill/pkg/internal/secrets"
	"github.com/statemill/statemill/pkg/internal/statefile"
	"github.com/statemill/statemill/pkg/internal/value"
)

// redaction is what a redacted document hides. The goroutines that write the document share it.
type redaction struct {
	known  []*secrets.Set
	others []*Secrets
	// hidden is nil unless a report lists what was hidden. It has an entry for each instance, and then one for the rest.
	hidden [][]Hidden
	// held is nil unless one item's secrets are listed. certain is then set if some strings count as secrets only for lack of a schema.
	held          *[]Hidden
	certain       *secrets.Set
	maskDocuments bool
}

func newRedaction(own *secrets.Set, others []*Secrets) *redaction {
	r := &redaction{known: []*secrets.Set{own}}
	for _, other := range others {
		if other != nil && !slices.Contains(r.known, other.strings) {
			r.known, r.others = append(r.known, other.strings), append(r.others, other)
		}
	}
	return r
}

// searcher returns the goroutine's searcher, set to look for the secrets of the whole state.
func (d *document) searcher() *secrets.Searcher {
	d.search.Known, d.search.Parts = d.redaction.known, secrets.Parts{}
	return &d.search
}

// redactAttributes leaves an instance's attributes in the tree, redacted.
func (d *document) redactAttributes(i *statefile.Instance) {
	d.decodeThoroughly(i)
	if len(d.redaction.others) > 0 {
		address := i.FullAddress()
		for _, other := range d.redaction.others {
			if other.everything {
				d.tree.MarkAttributes(secrets.OtherVersion)
			}
			for _, paths := range other.pathsAt(address) {
				d.tree.MarkPaths(paths)
			}
		}
	}
	search := d.searcher()
	search.Parts = d.tree.DocumentParts(func() []string { return d.identifiers(i) })
	if d.results[i.Number].provider.address == address.Builtin {
		d.restoreDroppedMarks(i.Type)
	}
	d.tree.MarkNamed(i.Type, nil)
	d.tree.Redact(d.instanceRedaction(i, ""))
}

// restoreDroppedMarks is for the built-in types, which repeat values without their marks.
func (d *document) restoreDroppedMarks(resourceType string) {
	switch resourceType {
	case "terraform_remote_state":
		d.markRemoteState()
	case "terraform_data":
		d.tree.RepeatMarks([]string{"input"}, []string{"output"})
		d.tree.RepeatMarks([]string{"store", "input"}, []string{"store", "output"})
	}
}

// instanceRedaction uses the searcher as it was set for the instance's attributes.
func (d *document) instanceRedaction(i *statefile.Instance, prefix string) value.Redaction {
	r := value.Redaction{Search: &d.search, Record: d.recorder(i, prefix), MaskDocuments: d.redaction.maskDocuments}
	if held := d.redaction.held; held != nil {
		r.Certain, r.RecordSecret = d.certainSearcher(), func(path string, rule secrets.Rule) {
			*held = append(*held, Hidden{Address: i.FullAddress(), DeposedKey: i.Deposed, Path: prefix + path, Rule: rule.String()})
		}
	}
	return r
}

// certainSearcher returns nil if it would find the same as the goroutine's own.
func (d *document) certainSearcher() *secrets.Searcher {
	if d.redaction.certain == nil {
		return nil
	}
	return &secrets.Searcher{Known: []*secrets.Set{d.redaction.certain}, Parts: d.search.Parts}
}

func (d *document) recorder(i *statefile.Instance, prefix string) func(string, secrets.Rule) {
	if d.redaction.hidden == nil {
		return nil
	}
	return func(path string, rule secrets.Rule) {
		list := &d.redaction.hidden[i.Number]
		*list = append(*list, Hidden{Address: i.FullAddress(), DeposedKey: i.Deposed, Path: prefix + path, Rule: rule.String()})
	}
}

// record is for what belongs to no instance, which only one goroutine writes.
func (d *document) record(address, path string, rule secrets.Rule) {
	if hidden := d.redaction.hidden; hidden != nil {
		hidden[len(hidden)-1] = append(hidden[len(hidden)-1], Hidden{Address: address, Path: path, Rule: rule.String()})
	}
}

// redactOutput reports whether it nulled the decoded value. An output has one mark for all of it, so
// a secret anywhere in it hides all of it.
func (d *document) redactOutput(o statefile.Output) bool {
	if o.Sensitive {
		d.tree.MarkAll(secrets.State)
	}
	if slices.ContainsFunc(d.redaction.others, func(other *Secrets) bool { return other.marksOutput(o.Name) }) {
		d.tree.MarkAll(secrets.OtherVersion)
	}
	d.tree.MarkNamedOutput(o.Name, nil)
	r := value.Redaction{Search: d.searcher(), TypeFromState: true}
	if held := d.redaction.held; held != nil {
		r.Certain, r.RecordSecret = d.certainSearcher(), func(_ string, rule secrets.Rule) {
			if len(*held) == 0 {
				*held = append(*held, Hidden{Address: "output." + o.Name, Path: "value", Rule: rule.String()})
			}
		}
	}
	rule := d.tree.Redact(r)
	r.RecordSecret = nil
	if rule == secrets.None {
		return false
	}
	d.tree.MarkAll(rule)
	d.tree.Redact(r)
	d.record("output."+o.Name, "value", rule)
	return true
}
