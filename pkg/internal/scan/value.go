package scan

import "iter"

// Kind is a value's JSON type. Strings have three kinds, so that most can be copied as they are.
type Kind uint8

// The kinds.
const (
	// Absent is the kind of the zero Value.
	Absent Kind = iota
	Null
	False
	True
	Number
	// PlainString is printable ASCII that neither has nor needs an escape.
	PlainString
	// EscapedString also has two-character escapes, which JSON and Go both write that way.
	EscapedString
	// OtherString must be decoded before it is written again.
	OtherString
	Array
	Object
)

// IsString reports whether k is one of the kinds of string.
func (k Kind) IsString() bool { return k >= PlainString && k <= OtherString }

// Value refers to one JSON value in a parsed text. The zero Value stands for a member that is absent.
type Value struct {
	doc   *document
	index uint32
}

// Kind returns the value's kind.
func (v Value) Kind() Kind {
	if v.doc == nil {
		return Absent
	}
	return Kind(v.doc.tokens[v.index].info & 15)
}

// Unset reports whether the value is absent or null.
func (v Value) Unset() bool { return v.Kind() <= Null }

// Text returns a number or word as it is written, or what stands between a string's quotes.
func (v Value) Text() []byte {
	t := v.doc.tokens[v.index]
	return v.doc.text[t.at : t.at+t.info>>4]
}

// Bytes returns a string's decoded contents, which the caller must not change, and nil for any
// other kind.
func (v Value) Bytes() []byte {
	switch v.Kind() {
	case PlainString:
		return v.Text()
	case EscapedString, OtherString:
		return AppendUnquoted(nil, v.Text())
	default:
		return nil
	}
}

// String returns a string's decoded contents, and "" for any other kind.
func (v Value) String() string { return string(v.Bytes()) }

// First returns an array's first element or an object's first name. If there is none, it equals Next.
func (v Value) First() Value { return Value{v.doc, v.index + 1} }

// Next returns what follows the value and all that it contains. A name is followed by its value.
func (v Value) Next() Value {
	if info := v.doc.tokens[v.index].info; Kind(info&15) >= Array {
		v.index += info >> 4
	}
	return Value{v.doc, v.index + 1}
}

// Size returns the distance in bytes from the value's start to that of the next, or to the text's end.
func (v Value) Size() int {
	end := len(v.doc.text)
	if next := int(v.Next().index); next < len(v.doc.tokens) {
		end = int(v.doc.tokens[next].at)
	}
	return end - int(v.doc.tokens[v.index].at)
}

// Tokens counts the names and values within a value, at any depth.
func (v Value) Tokens() int {
	if v.Kind() < Array {
		return 0
	}
	return int(v.Next().index - v.index - 1)
}

// Len counts an array's elements, or an object's names and values together.
func (v Value) Len() int {
	n := 0
	if v.Kind() >= Array {
		for item, end := v.First(), v.Next(); item != end; item = item.Next() {
			n++
		}
	}
	return n
}

// Elements yields an array's elements, and nothing for any other kind.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.Kind() != Array {
			return
		}
		for item, end := v.First(), v.Next(); item != end && yield(item); item = item.Next() {
		}
	}
}

// Members yields an object's names and values, and nothing for any other kind.
func (v Value) Members() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		if v.Kind() != Object {
			return
		}
		for name, end := v.First(), v.Next(); name != end && yield(name, name.First()); name = name.First().Next() {
		}
	}
}

// Get returns an object's last member with a name, which is the one that Terraform reads.
func (v Value) Get(name string) Value {
	var found Value
	for key, value := range v.Members() {
		if string(key.Bytes()) == name {
			found = value
		}
	}
	return found
}

// Strings yields every string in the value, at any depth, but not the names of members.
func (v Value) Strings() iter.Seq[Value] {
	return func(yield func(Value) bool) { v.strings(yield) }
}

func (v Value) strings(yield func(Value) bool) bool {
	for item := range v.Elements() {
		if !item.strings(yield) {
			return false
		}
	}
	for _, item := range v.Members() {
		if !item.strings(yield) {
			return false
		}
	}
	return !v.Kind().IsString() || yield(v)
}

// AppendCompact writes the value with no white space, keeping its order and its numbers.
func (v Value) AppendCompact(out []byte) []byte {
	switch kind := v.Kind(); kind {
	case Array, Object:
		brackets, separators := "[]", ",,"
		if kind == Object {
			brackets, separators = "{}", ",:"
		}
		out = append(out, brackets[0])
		for i, item, end := 0, v.First(), v.Next(); item != end; i, item = i+1, item.Next() {
			if i > 0 {
				out = append(out, separators[i%2])
			}
			out = item.AppendCompact(out)
		}
		return append(out, brackets[1])
	case PlainString, EscapedString:
		return append(append(append(out, '"'), v.Text()...), '"')
	case OtherString:
		return AppendQuoted(out, v.Bytes())
	default:
		return append(out, v.Text()...)
	}
}
