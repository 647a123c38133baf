package statefile

import (
	"strconv"

	"github.com/statemill/statemill/pkg/internal/flatmap"
	"github.com/statemill/statemill/pkg/internal/refusal"
	"github.com/statemill/statemill/pkg/internal/scan"
)

// fields reads the members of one part of a state, and remembers the first that is of the wrong
// kind. Null counts as absent, as it does for Terraform.
type fields struct{ wrong string }

func (f *fields) check(name string, ok bool) {
	if !ok && f.wrong == "" {
		f.wrong = name
	}
}

// err names the member that was wrong, if any, and the part that it was in.
func (f *fields) err(part string) error {
	if f.wrong == "" {
		return nil
	}
	return invalid("%s: %q is not valid", refusal.Name(part), f.wrong)
}

func (f *fields) ofKind(name string, v scan.Value, kind scan.Kind) scan.Value {
	f.check(name, v.Unset() || v.Kind() == kind)
	return v
}

func (f *fields) text(name string, v scan.Value) string {
	f.check(name, v.Unset() || v.Kind().IsString())
	return v.String()
}

func (f *fields) texts(name string, v scan.Value) scan.Value {
	for item := range f.ofKind(name, v, scan.Array).Elements() {
		f.check(name, item.Kind().IsString())
	}
	return v
}

func (f *fields) flag(name string, v scan.Value) bool {
	f.check(name, v.Kind() <= scan.True)
	return v.Kind() == scan.True
}

func (f *fields) count(name string, v scan.Value) uint64 {
	if f.ofKind(name, v, scan.Number).Kind() != scan.Number {
		return 0
	}
	n, err := strconv.ParseUint(string(v.Text()), 10, 64)
	f.check(name, err == nil)
	return n
}

func (f *fields) flat(name string, v scan.Value) []flatmap.Entry {
	entries := make([]flatmap.Entry, 0, v.Len()/2+1)
	for key, value := range f.ofKind(name, v, scan.Object).Members() {
		entries = append(entries, flatmap.Entry{Key: key.String(), Value: f.text(name, value)})
	}
	return entries
}
