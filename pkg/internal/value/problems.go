package value

import (
	"strings"

	"github.com/statemill/statemill/pkg/internal/schema"
)

// Problem is a place where a value does not fit its type.
type Problem struct {
	// Path is such as rule[*].port. Keys and positions are left out, and so is everything beneath a
	// sensitive attribute, since a name there may be part of the secret.
	Path string
	// Undescribed is set if the type lacks the attribute, and unset if the value has the wrong type.
	Undescribed bool
}

// Problems lists each distinct problem of a value that has been decoded, but not marked. For flat
// attributes it shows only the start of a key, since the rest may be a map key.
func (t *Tree) Problems(s Sensitivity, flat bool) []Problem {
	if t.fit.Mismatches == 0 {
		return nil
	}
	t.markSensitive(s)
	f := problemFinder{Tree: t, flat: flat, seen: map[Problem]bool{}}
	f.walk(&t.nodes[0], nil, false)
	return f.problems
}

type problemFinder struct {
	*Tree
	flat     bool
	seen     map[Problem]bool
	problems []Problem
}

func (f *problemFinder) walk(n *node, path []byte, hidden bool) {
	if n.kind == stored {
		if p := (Problem{strings.TrimPrefix(string(path), "."), n.undescribed}); !f.seen[p] {
			f.seen[p], f.problems = true, append(f.problems, p)
		}
		return
	}
	hidden = hidden || n.marked
	children := f.children(n)
	for i := range children {
		child, next := &children[i], path
		switch {
		case child.kind != stored && !child.isContainer():
			continue
		case hidden:
		case n.kind != schema.Object:
			next = append(path, "[*]"...)
		default:
			name := n.typ.Fields[i].Name
			if f.flat {
				name, _, _ = strings.Cut(name, ".")
			}
			next = append(append(path, '.'), name...)
		}
		f.walk(child, next, hidden)
	}
}
