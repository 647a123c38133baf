package ingest

import (
	"maps"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

// FromEvent returns the write that a persist event's header asks for.
func FromEvent(event events.Persist) (Write, error) {
	pins := schemacache.Pins{}
	if event.LockFile != "" {
		locked, err := schemacache.ParseLockFile([]byte(event.LockFile))
		if err != nil {
			return Write{}, refuse(BadRequest, "%v", err)
		}
		maps.Copy(pins, locked.Pins)
	}
	named, err := schemacache.Pins(event.Providers).Normalize()
	if err != nil {
		return Write{}, refuse(BadRequest, "%v", err)
	}
	maps.Copy(pins, named)
	return Write{
		Origin: Origin{Workspace: event.Workspace, Source: catalog.Source{Kind: catalog.FromEvent}, RunID: event.RunID, Pins: pins},
		LockID: event.LockID,
		Force:  event.Force,
	}, nil
}
