package blobstore_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/statemill/statemill/internal/store/blobstore"
)

func TestALongListingShowsWhatAnotherProcessAdds(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	dir, store := filepath.Join(root, "long"), blobstore.New(blobstore.NewFolder(root))
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(os.Mkdir(dir, 0o700))
	old, recent := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	count := 300
	for n := range count {
		must(os.WriteFile(filepath.Join(dir, fmt.Sprint(n)), nil, 0o600))
	}
	// A folder that has only just changed can change again and keep its time.
	for _, changed := range []time.Time{old, old.Add(time.Second), recent, recent} {
		must(os.WriteFile(filepath.Join(dir, fmt.Sprint(count)), nil, 0o600))
		must(os.Chtimes(dir, changed, changed))
		count++
		for range 2 {
			if keys, err := store.List(t.Context(), "long/"); err != nil || len(keys) != count {
				t.Errorf("got %d keys and %v, want %d", len(keys), err, count)
			}
		}
	}
}
