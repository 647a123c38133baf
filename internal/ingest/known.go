package ingest

import (
	"bufio"
	"context"
	"io"
	"iter"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/pkg/events"
)

// Known is a version that a workspace has, and so need not be loaded.
type Known struct {
	ID string `json:"id"`
	// SHA256 is set for a live version, which a source knows by another ID.
	SHA256 string `json:"sha256,omitempty"`
	// Outbound marks a live version that is on the platform, or is due to go there. Its PlatformID
	// is recorded only after it has arrived, so until then only its bytes can identify it.
	Outbound   bool   `json:"outbound,omitempty"`
	PlatformID string `json:"platform_id,omitempty"`
	// Position resumes the listing after this version.
	Position string `json:"-"`
}

// Known yields a workspace's versions newest first, after a Position if one is given. It reads no
// record of history: an index entry is written after the render job, which repairs a missing record.
func (in *Intake) Known(ctx context.Context, ws events.Workspace, after string) iter.Seq2[Known, error] {
	return func(yield func(Known, error) bool) {
		published, _, err := in.ledger.Published().Get(ctx)
		if err != nil {
			yield(Known{}, err)
			return
		}
		for entry, err := range in.catalog.Index(ctx, ws, after) {
			known := Known{ID: entry.ID, Position: entry.Position}
			if err == nil && entry.Live {
				known.Outbound = published.Match(ws)
				err = in.describeLive(ctx, ws, &known)
			}
			if !yield(known, err) || err != nil {
				return
			}
		}
	}
}

func (in *Intake) describeLive(ctx context.Context, ws events.Workspace, known *Known) error {
	v, err := in.catalog.Version(ctx, ws, known.ID)
	if v == nil {
		return err
	}
	known.SHA256 = v.SHA256
	receipt, err := in.catalog.Receipt(ctx, *v)
	if receipt != nil {
		known.Outbound, known.PlatformID = receipt.Outcome != catalog.Skipped, receipt.PlatformID
	}
	return err
}

// Identify checks a raw state as Read does, and returns its serial and lineage. It keeps nothing.
func Identify(r io.Reader) (serial uint64, lineage string, err error) {
	s, source := &State{has: map[string]bool{}}, &recorder{r: r}
	switch err = s.parse(bufio.NewReader(source)); {
	case source.err != nil:
		err = source.err
	case err == nil:
		err = s.recognise()
	}
	return s.serial, s.lineage, err
}
