package blobtest

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/store/blobstore"
)

// SmallWrites checks that writing 1 KiB allocates less than 512 KiB. It counts the whole process's
// allocations, so no other test may be running.
func SmallWrites(t *testing.T, s *blobstore.Store) {
	const writes, limitKiB = 20, 512
	text := strings.Repeat("x", 1<<10)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for i := range writes {
		put(t, s, fmt.Sprint("small/", i), text)
	}
	runtime.ReadMemStats(&after)
	kib := (after.TotalAlloc - before.TotalAlloc) / writes >> 10
	t.Logf("a write of 1 KiB allocates %d KiB", kib)
	if kib >= limitKiB {
		t.Errorf("the limit is %d KiB", limitKiB)
	}
}
