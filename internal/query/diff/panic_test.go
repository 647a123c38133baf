package diff

import (
	"testing"

	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/pkg/jsonstate"
)

func TestAPanicWhileFindingSecretsReachesTheCaller(t *testing.T) {
	t.Parallel()
	// An item that belongs to no state panics when it is rendered.
	if parallel.Catch(func() { new(comparer).findSecrets(pair{before: new(jsonstate.Item), after: new(jsonstate.Item)}) }) == nil {
		t.Error("there was no panic")
	}
}
