// Package jsonstate turns raw Terraform and OpenTofu state into the JSON state that
// `terraform show -json` prints, from provider schemas and without running a provider.
//
// It reads state formats 1 to 4. For a state that Terraform 1.15 accepts under the same schemas, it
// writes the same bytes. For the rest it drops nothing, and its [Report] says how sure it is.
// The package uses no network, disk, clock or logger.
package jsonstate

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/statemill/statemill/pkg/internal/refusal"
	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/secrets"
	"github.com/statemill/statemill/pkg/internal/statefile"
	"github.com/statemill/statemill/pkg/internal/value"
)

// Schemas is the provider schemas that a render chooses from. Get one from [ParseSchemas], or
// render through package schemacache. Other packages cannot implement it.
type Schemas interface {
	schema.Catalog
}

// ParseSchemas compiles the output of `terraform providers schema -json`. The result is safe for
// many renders at once, and its schemas count as pinned.
func ParseSchemas(dump []byte) (Schemas, error) {
	parsed, err := schema.ParseDump(dump)
	if err != nil {
		return nil, fmt.Errorf("reading provider schemas: %w", err)
	}
	return parsed, nil
}

// Options configures a render.
type Options struct {
	// Pins maps full provider addresses to the versions that wrote the state, where they are known.
	Pins map[string]string
	// UnsurePins lists the providers whose pins may be out of date. The report then says which other releases fit.
	UnsurePins []string
	// Redact nulls every sensitive value, every string that contains one, and the secrets that anyone would recognise.
	// Whatever no schema describes counts as sensitive, so a caller that judges the values should set MinFidelity to [Inferred].
	Redact bool
	// AlsoHide makes Redact hide what another version of the state marks.
	AlsoHide *Secrets
	// LaterMarks does the same for the stored marks of later versions. See [Marks.UpTo].
	LaterMarks *Secrets
	// ListHidden makes Redact fill in [Report.Hidden].
	ListHidden bool
	// MinFidelity makes a worse result fail with its report and [ErrFidelity].
	MinFidelity Fidelity
}

// Render writes the JSON state for a raw state to w, in chunks, followed by a newline as Terraform
// prints it. With nil schemas, only the built-in provider is described.
//
// A state that can never render gives an [*Error]. The whole state is checked before the first
// byte is written, so only w's own error, or ctx ending, can leave part of a document behind.
func Render(ctx context.Context, w io.Writer, state []byte, schemas Schemas, opts Options) (*Report, error) {
	if opts.MinFidelity != "" && !opts.MinFidelity.AtLeast(Partial) {
		return nil, fmt.Errorf("%q is not a fidelity: use exact, inferred or partial", opts.MinFidelity)
	}
	j, err := prepare(ctx, state, schemas, opts.Pins)
	if err != nil {
		return nil, publicError(err)
	}
	report, err := j.report(ctx)
	if err == nil {
		err = j.doubtPins(ctx, report, opts.UnsurePins)
	}
	if err != nil {
		return nil, err
	}
	if !report.Fidelity.AtLeast(opts.MinFidelity) {
		return report, fmt.Errorf("%w: it is %s, not %s", ErrFidelity, report.Fidelity, opts.MinFidelity)
	}
	d := document{job: j, ctx: ctx, w: w}
	if opts.Redact {
		if err := j.loadSensitiveNames(ctx); err != nil {
			return nil, err
		}
		d.redaction = newRedaction(j.collectStrings(false), []*Secrets{opts.AlsoHide, opts.LaterMarks})
		if opts.ListHidden {
			d.redaction.hidden = make([][]Hidden, len(j.state.Instances)+1)
		}
	}
	if err := d.write(); err != nil {
		return nil, err
	}
	if opts.Redact {
		report.Hidden = slices.Concat(d.redaction.hidden...)
	}
	return report, nil
}

// job is a state that has been checked, with a schema chosen for each instance.
type job struct {
	state     *statefile.State
	providers []*provider
	// results is indexed by an instance's number.
	results []result
	tree    value.Tree
	search  secrets.Searcher
	// growth is the most bytes that nulls and exponents added to each instance under any schema tested.
	// growthBudget is how many more they may add to the whole state.
	growth       []int
	growthBudget *atomic.Int64
}

// A state may grow by this much, so that a small file cannot ask for an unbounded document.
const (
	baseGrowthBudget    = 256 << 20
	growthBudgetPerByte = 64
	tooMuchGrowth       = "writing out exponents and absent values adds more than the limit of 256 MiB and 64 times the state's size"
)

func prepare(ctx context.Context, text []byte, schemas Schemas, pins map[string]string) (*job, error) {
	state, err := statefile.Parse(text)
	if err != nil {
		return nil, err
	}
	j := &job{
		state: state, results: make([]result, len(state.Instances)),
		growth: make([]int, len(state.Instances)), growthBudget: new(atomic.Int64),
	}
	j.growthBudget.Store(baseGrowthBudget + growthBudgetPerByte*int64(len(text)))
	for _, output := range state.Outputs {
		fit := j.tree.Measure(value.Input{JSON: output.Value}, output.Type, value.Unbounded)
		remaining := j.growthBudget.Add(-int64(fit.Growth))
		switch {
		case remaining < 0:
			return nil, refusal.New(refusal.Limit, tooMuchGrowth)
		case fit.Limit != "":
			return nil, refusal.New(refusal.Limit, "%s: %s", refusal.Name("output."+output.Name), fit.Limit)
		case fit.Mismatches > 0:
			return nil, refusal.New(refusal.Invalid, "%s: the value is not of its type", refusal.Name("output."+output.Name))
		}
	}
	if schemas == nil {
		schemas = schema.Dump{}
	}
	if err := j.groupInstances(ctx, schemas, pins); err != nil {
		return nil, err
	}
	for _, p := range j.providers {
		if err := j.chooseGenerations(ctx, p); err != nil {
			return nil, err
		}
	}
	err = j.choosePinned(ctx)
	for _, p := range j.providers {
		if err == nil {
			err = j.choose(ctx, p)
		}
	}
	if j.growthBudget.Load() < 0 {
		err = refusal.New(refusal.Limit, tooMuchGrowth)
	}
	return j, err
}

func attributes(i *statefile.Instance) value.Input {
	return value.Input{JSON: i.Attributes, Flat: i.Flat}
}

func (j *job) sensitivity(i *statefile.Instance, thorough bool) value.Sensitivity {
	s := value.Sensitivity{Types: j.results[i.Number].sensitive, Thorough: thorough}
	// Terraform ignores paths into flat attributes.
	if i.Flat == nil || thorough {
		s.Paths = i.SensitivePaths
	}
	return s
}

// decode leaves an instance's attributes in the tree, with their marks.
func (j *job) decode(i *statefile.Instance, thorough bool) {
	j.tree.Decode(attributes(i), j.results[i.Number].variant.attributes.Type)
	j.tree.Mark(j.sensitivity(i, thorough))
}
