package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/spool"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// Redact returns a version's redacted JSON state in a spool, which the caller must close.
func (r *Reader) Redact(ctx context.Context, v record.Version) (*spool.Spool, error) {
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
func (r *Reader) RedactionReport(ctx context.Context, v record.Version) (*jsonstate.Report, error) {
	return r.redact(ctx, io.Discard, v, true)
}

func (r *Reader) redact(ctx context.Context, w io.Writer, v record.Version, listHidden bool) (*jsonstate.Report, error) {
	current, err := r.currentSecrets(ctx, v.Workspace, v)
	if err != nil {
		return nil, err
	}
	return r.loader.Redact(ctx, w, v, schemacache.RenderOptions{AlsoHide: current, ListHidden: listHidden})
}

// currentSecrets returns what the current version of a workspace marks, which every other version hides
// too. It returns nil if that is one of the versions that the caller reads anyway.
//
// A current version that is damaged gives an error, since there is no knowing what it marks. If it is
// one that can never render, the newest version that can takes its place.
func (r *Reader) currentSecrets(ctx context.Context, ws events.Workspace, read ...record.Version) (*jsonstate.Secrets, error) {
	secretsOf := func(v record.Version) (_ *jsonstate.Secrets, found bool, _ error) {
		for _, own := range read {
			if own.ID == v.ID {
				return nil, true, nil
			}
		}
		if v.Encrypted {
			return nil, false, nil
		}
		secrets, err := r.loader.Secrets(ctx, v)
		if _, refused := errors.AsType[*jsonstate.Error](err); refused || errors.Is(err, catalog.ErrDeleted) {
			return nil, false, nil
		}
		if err != nil {
			err = fmt.Errorf("reading the current version, %s@%s, to hide what it marks: %w", ws, v.ID, err)
		}
		return secrets, true, err
	}
	current, err := r.status.Find(ctx, ws, api.Latest)
	if api.StatusOf(err) == http.StatusNotFound {
		return nil, catalog.ErrDeleted
	}
	if err != nil {
		return nil, err
	}
	if secrets, found, err := secretsOf(current); found {
		return secrets, err
	}
	for v, err := range r.status.Line(ctx, ws, catalog.Position(current)) {
		if err == nil {
			err = v.Damage
		}
		if err != nil {
			return nil, err
		}
		if secrets, found, err := secretsOf(v.Version); found {
			return secrets, err
		}
	}
	return nil, nil
}
