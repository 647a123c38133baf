package wiring

import (
	"context"

	"github.com/statemill/statemill/internal/ingest"
	"github.com/statemill/statemill/internal/intake"
)

// Follow is the settings for following the platform.
type Follow struct{}

func (f Follow) build(*services, *intake.Intake) (ingest.Hooks, func(context.Context) error, error) {
	return ingest.Hooks{}, func(context.Context) error { return nil }, nil
}
