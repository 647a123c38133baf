package inspect

import (
	"context"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/statemill/statemill/internal/helpers/spool"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// Redact returns a version's redacted JSON state in a spool, which the caller must close.
func (r *Inspector) Redact(ctx context.Context, v record.Version) (*spool.Spool, error) {
	doc := spool.New()
	_, err := r.redact(ctx, doc, v, false)
	if err == nil {
		err = doc.Finish()
	}
	if err != nil {
		_ = doc.Close()
		return nil, err
	}
	return doc, nil
}

// RedactionReport returns the report on Redact's result, which lists what is hidden.
func (r *Inspector) RedactionReport(ctx context.Context, v record.Version) (*jsonstate.Report, error) {
	return r.redact(ctx, io.Discard, v, true)
}

func (r *Inspector) redact(ctx context.Context, w io.Writer, v record.Version, listHidden bool) (*jsonstate.Report, error) {
	current, err := r.currentSecrets(ctx, v.Workspace, v)
	if err != nil {
		return nil, err
	}
	return r.loader.Redact(ctx, w, v, schemacache.RenderOptions{AlsoHide: current, ListHidden: listHidden})
}

// Open passes a version's state to use, which must not keep it or wait for a client. Its redaction also
// hides what the current version marks. The errors are those of Compare.
func (r *Inspector) Open(ctx context.Context, v record.Version, use func(*jsonstate.State) error) error {
	return r.open(ctx, v, 0, use)
}

// open also reserves memory for a text that use will parse.
func (r *Inspector) open(ctx context.Context, v record.Version, alsoParsed int64, use func(*jsonstate.State) error) error {
	current, err := r.currentSecrets(ctx, v.Workspace, v)
	if err != nil {
		return err
	}
	held := r.loader.NewReservation()
	defer held.Release()
	if err := held.Acquire(ctx, v.Size+alsoParsed); err != nil {
		return err
	}
	state, err := r.loader.Prepare(ctx, v)
	if err != nil {
		return naming(v, err)
	}
	return use(state.Hiding(current))
}

// HiddenWith returns the version whose marks every version of a workspace hides. It is given the line, newest first.
// That is the current version or, if that can never render, the newest that can. It is nil if there is none. If a newer
// one cannot be read for another reason, there is no knowing what it marks, and so known is false and no value may be shown.
func HiddenWith[V any](line iter.Seq2[V, error], read func(V) (Fault, error)) (_ *V, known bool, _ error) {
	known = true
	v, _, err := FirstReadable(line, func(v V) (Fault, error) {
		fault, err := read(v)
		if fault == Damaged || fault == TooLarge {
			fault, known = NoFault, false
		}
		return fault, err
	})
	return v, known, err
}

// currentSecrets returns what HiddenWith's version marks. It returns nil if that is one that the caller reads anyway.
func (r *Inspector) currentSecrets(ctx context.Context, ws events.Workspace, read ...record.Version) (secrets *jsonstate.Secrets, _ error) {
	var cause error
	empty := true
	current, known, err := HiddenWith(r.timeline.FromCurrent(ctx, ws), func(v catalog.Listed) (Fault, error) {
		if empty = false; slices.ContainsFunc(read, func(own record.Version) bool { return own.ID == v.ID }) {
			return NoFault, nil
		}
		return faultOf(v, func() error {
			cause = r.withStateAlone(ctx, v, func(state *jsonstate.State) { secrets = state.Secrets() })
			return cause
		})
	})
	switch {
	case err != nil:
		return nil, err
	case empty:
		return nil, catalog.ErrDeleted
	case !known:
		return nil, fmt.Errorf("reading the current version, %s@%s, to hide what it marks: %w", ws, current.ID, cause)
	default:
		return secrets, nil
	}
}
