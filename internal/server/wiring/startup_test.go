package wiring

import (
	"errors"
	"io/fs"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/blobstore/blobtest"
)

func TestTheBlobStoreIsAwaitedOnlyWhileACreateIsUnanswered(t *testing.T) {
	t.Parallel()
	faults := &blobtest.Faulty{Backend: blobstore.NewFolder(t.TempDir())}
	watched := &watchedBackend{Backend: faults}
	faults.Inject(blobtest.Fault{})
	for _, step := range []struct {
		err        error
		unanswered bool
	}{{blobtest.ErrInjected, true}, {nil, false}, {fs.ErrExist, false}} {
		err := watched.Create(t.Context(), "key", strings.NewReader("content"))
		if !errors.Is(err, step.err) || watched.unanswered.Load() != step.unanswered {
			t.Errorf("got %v and unanswered = %t, want %v and %t", err, watched.unanswered.Load(), step.err, step.unanswered)
		}
	}
}
