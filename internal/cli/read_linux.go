package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/statemill/statemill/internal/helpers/parallel"
)

// readFile is os.ReadFile into huge pages, where the kernel gives them on request. With ordinary
// pages, the faults take a sixth of the time that `show` needs for a large state.
func readFile(path string) ([]byte, error) {
	const large = 1 << 20
	if info, err := os.Stat(path); err != nil || info.Size() < large {
		return os.ReadFile(path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	content := make([]byte, size)
	_ = syscall.Madvise(content, syscall.MADV_HUGEPAGE) // It is only advice.
	// Clearing and filling the pages is still slow, so two threads share it.
	firstHalf := parallel.Start(func() error {
		_, err := file.ReadAt(content[:size/2], 0)
		return err
	})
	_, err = file.ReadAt(content[size/2:], size/2)
	if err := cmp.Or(firstHalf(), err); err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return content, nil
}
