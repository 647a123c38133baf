package ingest

import (
	"cmp"
	"io"
	"maps"

	"github.com/statemill/statemill/internal/helpers/iowatch"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

// ReadEvent reads a persist event's header, and returns the write that it asks for and a reader of
// its state. An error from r is returned as it is.
func ReadEvent(r io.Reader) (Write, io.Reader, error) {
	source := &iowatch.ErrorRecorder{Reader: r}
	event, state, err := events.ReadPersist(source)
	if err != nil {
		return Write{}, nil, cmp.Or[error](source.Err, refuse(BadRequest, "%v", err))
	}
	pins := schemacache.Pins{}
	if event.LockFile != "" {
		locked, err := schemacache.ParseLockFile([]byte(event.LockFile))
		if err != nil {
			return Write{}, nil, refuse(BadRequest, "%v", err)
		}
		maps.Copy(pins, locked.Pins)
	}
	named, err := schemacache.Pins(event.Providers).Normalize()
	if err != nil {
		return Write{}, nil, refuse(BadRequest, "%v", err)
	}
	maps.Copy(pins, named)
	return Write{
		Origin: Origin{Workspace: event.Workspace, Source: record.Source{Kind: record.FromEvent}, RunID: event.RunID, Pins: pins, Labels: event.Labels},
		LockID: event.LockID,
		Force:  event.Force,
	}, state, nil
}
