package secrets

import (
	"bytes"
	"compress/gzip"
	"hash/maphash"
	"io"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// The limits on decoding one string. docs/reference/limits.md states them.
const (
	maxLayers     = 8
	baseBudget    = 64 << 10
	budgetPerByte = 64
	maxBudget     = 64 << 20
	// minCharge is what a form costs however short it is. Longer ones are worth remembering.
	minCharge = 64
)

// form is a string, or something that a part of it decodes to.
type form struct {
	text []byte
	// layers counts the decodings that led to it.
	layers int
	has    class
}

// decoder undoes JSON escaping, URL and form encoding, base64 and gzip, in any order. It cannot tell
// which of them a text has been through, so it tries each that could apply.
type decoder struct {
	// everyOffset turns off a shortcut that skips base64 unless it decodes to some ASCII.
	everyOffset bool

	budget        int
	stopped, over bool
	// stack holds the forms that are being visited, and is cut back as each is finished.
	stack []byte
	// seen has the long forms' hashes, since decoding in two orders often gives the same one.
	seen   map[uint64]struct{}
	gunzip gzip.Reader
}

var seed = maphash.MakeSeed()

// eachForm calls visit until it returns false. The result is false if text passes a limit.
func (d *decoder) eachForm(text []byte, visit func(form) bool) (withinLimits bool) {
	d.budget, d.stopped, d.over = int(min(baseBudget+budgetPerByte*int64(len(text)), maxBudget)), false, false
	d.seen = nil
	d.text(text, 0, visit)
	return !d.over
}

func (d *decoder) text(text []byte, layers int, visit func(form) bool) {
	has := classify(text)
	if !visit(form{text, layers, has}) {
		d.stopped = true
		return
	}
	top := len(d.stack)
	// Every escape is longer than what it stands for.
	descend := func(stack []byte) {
		d.stack = stack
		if decoded := stack[top:]; len(decoded) < len(text) {
			d.decoded(decoded, layers+1, visit)
		}
		d.stack = d.stack[:top]
	}
	if has&backslash != 0 {
		descend(appendUnescaped(d.stack, text))
	}
	if has&percent != 0 && !d.stopped {
		descend(appendPercentDecoded(d.stack, text, '+'))
		if bytes.IndexByte(text, '+') >= 0 && !d.stopped {
			descend(appendPercentDecoded(d.stack, text, ' '))
		}
	}
	if mayHoldGzip := mayHoldGzip(text); has&(base64ASCII|lineBreak) != 0 || mayHoldGzip || d.everyOffset {
		d.base64(text, mayHoldGzip || d.everyOffset, layers+1, visit)
	}
}

// decoded visits a new form, unless it has been visited or passes a limit.
func (d *decoder) decoded(text []byte, layers int, visit func(form) bool) {
	if len(text) >= minCharge {
		hash := maphash.Bytes(seed, text)
		if _, seen := d.seen[hash]; seen {
			return
		}
		if d.seen == nil {
			d.seen = map[uint64]struct{}{}
		}
		d.seen[hash] = struct{}{}
	}
	if d.charge(max(len(text), minCharge), layers) {
		d.text(norm.NFC.Bytes(text), layers, visit)
	}
}

// charge reports whether decoding may go on.
func (d *decoder) charge(size, layers int) bool {
	d.budget -= size
	if !d.stopped && (d.budget < 0 || layers > maxLayers) {
		d.stopped, d.over = true, true
	}
	return !d.stopped
}

// base64 decodes each run of its alphabet from each of the four offsets, since a run may start with other text.
func (d *decoder) base64(text []byte, everyOffset bool, layers int, visit func(form) bool) {
	top := len(d.stack)
	for len(text) >= minBase64 && !d.stopped {
		d.stack, text = appendBase64Run(d.stack[:top], text)
		digits, end := d.stack[top:], len(d.stack)
		for offset := 0; offset < 4 && len(digits)-offset >= minBase64 && !d.stopped; offset++ {
			if everyOffset || decodesToASCII(digits[offset:]) {
				d.stack = appendBase64Decoded(d.stack[:end], digits[offset:])
				d.binary(d.stack[end:], layers, visit)
			}
		}
	}
	d.stack = d.stack[:top]
}

// binary visits the stretches of text in data, and any gzip streams. Most data is the noise that
// comes of decoding what was not base64, and has neither.
func (d *decoder) binary(data []byte, layers int, visit func(form) bool) {
	for rest := data; !d.stopped; rest = rest[1:] {
		at := bytes.Index(rest, []byte("\x1f\x8b\x08"))
		if at < 0 {
			break
		}
		rest = rest[at:]
		d.gzip(rest, layers+1, visit)
	}
	for start, at := 0, 0; at <= len(data) && !d.stopped; {
		r, size := utf8.DecodeRune(data[at:])
		if r == utf8.RuneError && size <= 1 {
			if at-start >= minLength {
				d.decoded(data[start:at], layers, visit)
			}
			start, size = at+1, 1
		}
		at += size
	}
}

func (d *decoder) gzip(data []byte, layers int, visit func(form) bool) {
	const setupCost = 1024
	source := bytes.NewReader(data)
	var content []byte
	if d.gunzip.Reset(source) == nil {
		// What comes before an error is still readable, so it is still searched.
		content, _ = io.ReadAll(io.LimitReader(&d.gunzip, int64(d.budget)+1))
	}
	if d.charge(setupCost+len(data)-source.Len()+len(content), layers) {
		d.binary(content, layers, visit)
	}
}
