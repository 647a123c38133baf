package cli

import (
	"bytes"
	"os"
	"syscall"
)

// readFile is os.ReadFile into huge pages, where the kernel gives them on request. With ordinary
// pages, the faults take a sixth of the time that `show` needs for a large state.
func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	buffer := make([]byte, info.Size()+bytes.MinRead)
	_ = syscall.Madvise(buffer, syscall.MADV_HUGEPAGE) // It is only advice.
	content := bytes.NewBuffer(buffer[:0])
	_, err = content.ReadFrom(file)
	return content.Bytes(), err
}
