package jsonstate

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"strconv"

	"golang.org/x/text/unicode/norm"

	"github.com/statemill/statemill/pkg/internal/address"
	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/secrets"
	"github.com/statemill/statemill/pkg/internal/statefile"
	"github.com/statemill/statemill/pkg/internal/value"
)

// chunkSize keeps the output buffer in the processor's cache, with few writes.
const chunkSize = 64 << 10

// document writes a job's JSON state. Every member is followed by a comma, and closing an object
// removes the last one.
type document struct {
	*job
	ctx context.Context
	w   io.Writer
	out []byte
	// err is w's or ctx's. Once it is set, no more items are written.
	err error
	// redaction is nil unless the document is redacted.
	redaction *redaction
	scratch   []byte
	// queue is set when other goroutines write the instances.
	queue *instanceQueue
}

func (d *document) raw(text string)    { d.out = append(d.out, text...) }
func (d *document) close(bracket byte) { d.out = append(value.Close(d.out, bracket), ',') }

// text writes a member that has a string, unless the string is empty. The label has its quotes and colon.
func (d *document) text(label, text string) {
	if text != "" {
		d.out = append(scan.AppendQuoted(append(d.out, label...), text), ',')
	}
}

func (d *document) number(label string, n uint64) {
	d.out = append(strconv.AppendUint(append(d.out, label...), n, 10), ',')
}

func (d *document) key(label string, key address.Key) {
	switch key.Kind {
	case address.IntKey:
		d.out = append(strconv.AppendInt(append(d.out, label...), key.Int, 10), ',')
	case address.StringKey:
		d.out = append(scan.AppendQuoted(append(d.out, label...), norm.NFC.String(key.String)), ',')
	default:
	}
}

// value writes a member that has the decoded value.
func (d *document) value(label string) {
	d.out = append(d.tree.AppendValue(append(d.out, label...)), ',')
}

// attributes writes a member with the decoded attributes, or nothing where Terraform omits them.
func (d *document) attributes(label string) {
	if !d.tree.Omitted() {
		d.value(label)
	}
}

// flush writes a full buffer, all but the last byte, which may be a comma that close must remove.
func (d *document) flush() {
	if len(d.out) >= chunkSize && d.err == nil {
		last := len(d.out) - 1
		_, err := d.w.Write(d.out[:last])
		d.out, d.err = append(d.out[:0], d.out[last]), cmp.Or(err, d.ctx.Err())
	}
}

func (d *document) write() error {
	var stop func()
	d.queue, stop = d.startInstanceWriters(d.redaction)
	defer stop()
	d.out = make([]byte, 0, chunkSize+chunkSize/4)
	d.raw(`{"format_version":"1.0",`)
	if !d.state.Empty {
		d.text(`"terraform_version":`, d.state.TerraformVersion)
		d.raw(`"values":{`)
		writeList(d, `"outputs":{`, '}', d.state.Outputs, d.namedOutput)
		d.raw(`"root_module":`)
		d.module(d.state.Root)
		d.close('}')
		writeList(d, `"checks":[`, ']', d.state.Checks, d.check)
	}
	if d.err == nil {
		_, d.err = d.w.Write(append(value.Close(d.out, '}'), '\n'))
	}
	return d.err
}

// writeList writes a member that has an array or object of items, unless there are none.
func writeList[T any](d *document, opening string, bracket byte, items []T, write func(T)) {
	if len(items) == 0 {
		return
	}
	d.raw(opening)
	for n := 0; n < len(items) && d.err == nil; n++ {
		write(items[n])
		d.flush()
	}
	d.close(bracket)
}

func (d *document) namedOutput(o statefile.Output) {
	d.out = append(scan.AppendQuoted(d.out, o.Name), ':')
	d.output(o)
}

func (d *document) output(o statefile.Output) {
	d.tree.Decode(value.Input{JSON: o.Value}, o.Type)
	d.scratch = d.tree.Type().AppendJSON(d.scratch[:0])
	if d.redaction != nil && d.redactOutput(o) {
		o.Sensitive = true
		if d.searcher().HasCopy(d.scratch) {
			d.scratch = append(d.scratch[:0], `"dynamic"`...)
		}
	}
	d.out = strconv.AppendBool(append(d.out, `{"sensitive":`...), o.Sensitive)
	d.raw(",")
	d.message("output."+o.Name, "deprecated", o.Deprecated)
	d.value(`"value":`)
	d.out = append(append(append(d.out, `"type":`...), d.scratch...), "},"...)
}

// message writes text from the configuration, or null if it quotes a secret.
func (d *document) message(address, name, text string) {
	rule := secrets.None
	if d.redaction != nil {
		rule = d.searcher().Check(norm.NFC.Bytes([]byte(text)))
	}
	if rule == secrets.None {
		d.text(`"`+name+`":`, text)
		return
	}
	d.record(address, name, rule)
	d.raw(`"` + name + `":null,`)
}

func (d *document) module(m *statefile.Module) {
	d.raw("{")
	writeList(d, `"resources":[`, ']', m.Instances, d.nextInstance)
	d.text(`"address":`, m.Address)
	writeList(d, `"child_modules":[`, ']', m.Children, d.module)
	d.close('}')
}

func (d *document) nextInstance(i *statefile.Instance) {
	if d.queue != nil {
		d.out = append(d.out, d.queue.next()...)
	} else {
		d.instance(i)
	}
}

func (d *document) instance(i *statefile.Instance) {
	r := d.results[i.Number]
	d.scratch = i.Key.Append(append(d.scratch[:0], i.Address...))
	d.out = scan.AppendQuoted(append(d.out, `{"address":`...), d.scratch)
	if i.Data {
		d.raw(`,"mode":"data",`)
	} else {
		d.raw(`,"mode":"managed",`)
	}
	d.text(`"type":`, i.Type)
	d.text(`"name":`, i.Name)
	d.key(`"index":`, i.Key)
	d.text(`"provider_name":`, r.provider.address)
	if i.Deposed == "" {
		d.number(`"schema_version":`, i.SchemaVersion)
	} else {
		d.raw(`"schema_version":0,`)
	}

	if d.redaction != nil {
		d.redactAttributes(i)
	} else {
		d.decode(i, false)
	}
	d.attributes(`"values":`)
	d.out = append(d.tree.AppendMarks(append(d.out, `"sensitive_values":`...)), ',')

	d.dependencies(i.Dependencies)
	if i.Tainted {
		d.raw(`"tainted":true,`)
	}
	d.text(`"deposed_key":`, i.Deposed)
	if hasIdentity(i) {
		d.identity(i, r.variant)
	}
	d.close('}')
}

func (d *document) dependencies(addresses scan.Value) {
	if addresses.Len() == 0 {
		return
	}
	d.raw(`"depends_on":[`)
	for v := range addresses.Elements() {
		// Terraform stores most dependencies in the form that it shows, so few need to be parsed.
		if text := v.Text(); v.Kind() == scan.PlainString && bytes.IndexByte(text, '[') < 0 &&
			bytes.IndexByte(text, ' ') < 0 && !bytes.Contains(text, []byte("resource.")) {
			d.out = v.AppendCompact(d.out)
		} else {
			d.out = scan.AppendQuoted(d.out, address.Dependency(v.String()))
		}
		d.raw(",")
	}
	d.close(']')
}

func (d *document) identity(i *statefile.Instance, v *variant) {
	if i.Deposed == "" {
		d.number(`"identity_schema_version":`, i.IdentityVersion)
	}
	schema := emptySchema
	if v.identityVersionFits(i) {
		schema = v.identity
	}
	d.tree.Decode(value.Input{JSON: i.Identity}, schema.Type)
	if d.redaction != nil {
		d.tree.Redact(d.instanceRedaction(i, "(identity)."))
	}
	d.attributes(`"identity":`)
}

func (d *document) check(c statefile.Check) {
	d.raw(`{"address":{`)
	d.text(`"kind":`, c.Kind)
	d.text(`"mode":`, c.Mode)
	d.text(`"module":`, c.Module)
	d.text(`"name":`, c.Name)
	d.text(`"to_display":`, c.Address)
	d.text(`"type":`, c.Type)
	d.close('}')
	d.text(`"status":`, c.Status)
	writeList(d, `"instances":[`, ']', c.Objects, d.checkObject)
	d.close('}')
}

func (d *document) checkObject(o statefile.CheckResult) {
	d.raw(`{"address":{`)
	d.key(`"instance_key":`, o.Key)
	d.text(`"module":`, o.Module)
	d.text(`"to_display":`, o.Address)
	d.close('}')
	d.text(`"status":`, o.Status)
	writeList(d, `"problems":[`, ']', o.Messages, func(message string) {
		d.raw("{")
		d.message(o.Address, "message", message)
		if message == "" {
			d.raw(`"message":""`)
		}
		d.close('}')
	})
	d.close('}')
}
