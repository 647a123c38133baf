package scan

import (
	"bytes"
	"runtime"
	"sync"
)

// Indexing is a fifth of the work on a large state, and nothing else can start before it ends. So other goroutines
// index the later resources meanwhile. They find one by its indentation, which is only a guess: a part is used
// only if the scan from the start arrives exactly there, at the same depth, and the part has no fault.
const (
	resourceStart = "\n    {"
	resourceDepth = 2
	minPartSize   = 1 << 20
	maxParts      = 4
)

// part is some elements of one array, from the position start to the position end.
type part struct {
	document
	start, end int
	done       sync.WaitGroup
}

// startParts splits the text after its first share, if it is large enough.
func startParts(text []byte, count int) (parts []*part) {
	limit := len(text)
	for n := count - 1; n > 0; n-- {
		from := len(text) / count * n
		found := bytes.Index(text[from:max(from, limit)], []byte(resourceStart))
		if found < 0 {
			continue
		}
		p := &part{start: from + found + len(resourceStart) - 1}
		p.text, p.first = text[:limit], p.start
		p.done.Go(p.index)
		parts, limit = append([]*part{p}, parts...), p.start
	}
	return parts
}

func partCount(text []byte) int { return min(len(text)/minPartSize, runtime.GOMAXPROCS(0), maxParts) }

func (p *part) index() {
	p.tokens = make([]token, 0, (len(p.text)-p.start)/256+32)
	// Only objects are taken, since the end of the part's text could cut a number short.
	for at := p.start; hasByte(p.text, at, '{'); at = skipSpace(p.text, at+1) {
		if p.end = p.value(at, resourceDepth); p.end == failed {
			return
		}
		if at = skipSpace(p.text, p.end); !hasByte(p.text, at, ',') {
			return
		}
	}
}

// element is value for an element of an array at resourceDepth. If a part starts there, it takes all of that.
func (d *document) element(at int) int {
	for len(d.parts) > 0 && d.parts[0].start <= at {
		p := d.parts[0]
		p.done.Wait()
		if d.parts = d.parts[1:]; p.start == at && p.end != failed {
			d.tokens = append(d.tokens, p.tokens...)
			return p.end
		}
	}
	return d.value(at, resourceDepth)
}
