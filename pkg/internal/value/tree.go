// Package value decodes stored JSON against a type, as cty would, and writes it as Terraform shows it.
//
// Building cty values costs thousands of allocations for one instance. Here an instance becomes a
// flat slice of nodes that point into the input, and the next instance uses the same memory.
package value

import (
	"math"
	"slices"

	"github.com/statemill/statemill/pkg/internal/flatmap"
	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/secrets"
)

// A few bytes of input can ask for any amount of output, and a value is held in memory whole.
const (
	maxGrowth     = 32 << 20
	tooMuchGrowth = "writing out exponents and absent values adds more than the limit of 32 MiB"
	// maxFlatGaps is far more than Terraform ever left: it wrote no entry only for an empty block.
	maxFlatGaps     = 1000
	tooManyFlatGaps = "the counts of flat lists pass the limit of 1000 absent values"
)

// A node's kind is a schema.Kind, or one of these.
const (
	null schema.Kind = 0
	// stored is a value that the type does not describe, kept as it was.
	stored = schema.Object + 1
)

type node struct {
	// text is a leaf as it will be written, without the quotes of a string.
	text []byte
	// typ is nil only for an absent attribute or a stored value.
	typ *schema.Type
	// first and count locate the children in Tree.nodes. A map's children alternate between key and value.
	first, count int
	kind         schema.Kind
	// form says how a string's text is escaped.
	form scan.Kind
	// marked is set on a sensitive value, and rule says why.
	marked bool
	rule   secrets.Rule
	// undescribed is set on a stored attribute whose name the type lacks.
	undescribed bool
	// dynamic is set if the value was stored together with its type.
	dynamic bool
}

// Fit says how well a value fits a type.
type Fit struct {
	// Mismatches counts the attributes that the type lacks, and the values of the wrong type.
	Mismatches int
	// Nulls counts the attributes that the value lacks.
	Nulls int
	// Growth is the bytes that nulls and exponents add to the value when it is written.
	Growth int
	// Limit describes a limit that the value exceeds under this type. That also counts as a mismatch.
	Limit string
}

// Unbounded is the bound that lets Measure run to the end.
var Unbounded = Fit{Mismatches: math.MaxInt, Nulls: math.MaxInt}

// Input is stored attributes: JSON, or flat if Flat is set. Absent JSON is an empty object.
type Input struct {
	JSON scan.Value
	Flat *flatmap.Map
}

// Tree holds one decoded value at a time. The zero value is ready to use.
type Tree struct {
	nodes []node
	// text holds the leaves that had to be rewritten.
	text []byte

	fit, bound Fit
	// measuring skips the work that cannot change the fit: rewriting text, and sorting.
	measuring bool
	inDynamic bool

	scratch []byte
	sorter  sorter
	// keys decodes the keys in sensitive paths.
	keys *Tree
}

// Decode replaces the tree with a value. What does not fit is kept as it was stored. If the fit
// names a limit, the tree is incomplete.
func (t *Tree) Decode(in Input, typ *schema.Type) Fit { return t.run(in, typ, Unbounded, false) }

// Measure returns only the fit, and stops once its mismatches or nulls exceed bound. It leaves no usable tree.
func (t *Tree) Measure(in Input, typ *schema.Type, bound Fit) Fit { return t.run(in, typ, bound, true) }

func (t *Tree) run(in Input, typ *schema.Type, bound Fit, measuring bool) Fit {
	t.nodes, t.text = append(t.nodes[:0], node{}), t.text[:0]
	t.fit, t.bound, t.measuring = Fit{}, bound, measuring
	v := in.JSON
	if in.Flat != nil {
		text, gaps := in.Flat.Expand(typ, maxFlatGaps)
		if gaps > maxFlatGaps {
			return Fit{Mismatches: 1, Limit: tooManyFlatGaps}
		}
		// Looking for an absent element takes as long as writing a hundred bytes.
		t.addGrowth(100 * gaps)
		var err error
		v, err = scan.Parse(text)
		if err != nil {
			return Fit{Mismatches: 1, Limit: err.Error()}
		}
	}
	if !measuring {
		// A name and its value take one node in an object and two in a map. Reserving the minimum avoids most growth.
		t.nodes = reserve(t.nodes, v.Tokens()*2/3)
	}
	if v.Kind() == scan.Absent {
		t.object(0, v, typ)
	} else {
		t.decode(0, v, typ)
	}
	return t.fit
}

func (t *Tree) exceedsBound() bool {
	return t.fit.Mismatches > t.bound.Mismatches || t.fit.Nulls > t.bound.Nulls
}

func (t *Tree) addGrowth(bytes int) {
	t.fit.Growth += bytes
	if t.fit.Growth > maxGrowth {
		t.fit.Limit, t.bound.Mismatches = tooMuchGrowth, -1
		t.fit.Mismatches++
	}
}

// makeContainer makes a node a container, and returns the position of its first child.
func (t *Tree) makeContainer(at int, typ *schema.Type, count int) int {
	first := len(t.nodes)
	t.nodes = reserve(t.nodes, count)[:first+count]
	clear(t.nodes[first:])
	t.nodes[at] = node{kind: typ.Kind, typ: typ, first: first, count: count}
	return first
}

// reserve is slices.Grow, but doubles. Growing a large slice by quarters, as append does, touches
// five times its memory.
func reserve[T any](s []T, count int) []T {
	if cap(s)-len(s) >= count {
		return s
	}
	return slices.Grow(s, max(count, 2*cap(s)-len(s)))
}

func (t *Tree) children(n *node) []node { return t.nodes[n.first : n.first+n.count] }
