//go:build !unix

package blobstore

// lockScratch takes no lock, because Windows would then refuse to rename the file.
func lockScratch(string, bool) (release func(), locked bool) { return func() {}, false }
