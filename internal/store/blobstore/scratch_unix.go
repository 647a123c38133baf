//go:build unix

package blobstore

import (
	"os"
	"syscall"
)

// lockScratch takes a lock that ends with the process. Only a writer's excludes others, and nobody waits for one.
func lockScratch(path string, forWriting bool) (release func(), locked bool) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return func() {}, false
	}
	kind := syscall.LOCK_SH
	if forWriting {
		kind = syscall.LOCK_EX
	}
	return func() { _ = file.Close() }, syscall.Flock(int(file.Fd()), kind|syscall.LOCK_NB) == nil
}
