package statefile

import (
	"strconv"

	"github.com/statemill/statemill/pkg/internal/flatmap"
	"github.com/statemill/statemill/pkg/internal/refusal"
	"github.com/statemill/statemill/pkg/internal/scan"
)

// fieldReader reads the members of one part of a state, and remembers the first that is of the wrong
// kind. Null counts as absent, as it does for Terraform.
type fieldReader struct{ firstInvalid string }

func (f *fieldReader) check(name string, ok bool) {
	if !ok && f.firstInvalid == "" {
		f.firstInvalid = name
	}
}

// err names the member that was wrong, if any, and the part that it was in.
func (f *fieldReader) err(part string) error {
	if f.firstInvalid == "" {
		return nil
	}
	return invalid("%s: %q is not valid", refusal.Name(part), f.firstInvalid)
}

func (f *fieldReader) ofKind(name string, v scan.Value, kind scan.Kind) scan.Value {
	f.check(name, v.Unset() || v.Kind() == kind)
	return v
}

func (f *fieldReader) text(name string, v scan.Value) string {
	f.check(name, v.Unset() || v.Kind().IsString())
	return v.String()
}

func (f *fieldReader) texts(name string, v scan.Value) scan.Value {
	for item := range f.ofKind(name, v, scan.Array).Elements() {
		f.check(name, item.Kind().IsString())
	}
	return v
}

func (f *fieldReader) boolean(name string, v scan.Value) bool {
	f.check(name, v.Kind() <= scan.True)
	return v.Kind() == scan.True
}

func (f *fieldReader) unsigned(name string, v scan.Value) uint64 {
	if f.ofKind(name, v, scan.Number).Kind() != scan.Number {
		return 0
	}
	n, err := strconv.ParseUint(string(v.Text()), 10, 64)
	f.check(name, err == nil)
	return n
}

func (f *fieldReader) flat(name string, v scan.Value) []flatmap.Entry {
	entries := make([]flatmap.Entry, 0, v.Len()/2+1)
	for key, value := range f.ofKind(name, v, scan.Object).Members() {
		entries = append(entries, flatmap.Entry{Key: key.String(), Value: f.text(name, value)})
	}
	return entries
}
