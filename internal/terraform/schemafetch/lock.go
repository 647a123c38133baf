package schemafetch

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/statemill/statemill/pkg/schemacache"
)

// Lock is a lock file: the releases that it selects, and the hashes of their packages.
type Lock schemacache.LockFile

// ReadLock reads a lock file.
func ReadLock(path string) (Lock, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Lock{}, err
	}
	file, err := schemacache.ParseLockFile(text)
	if err != nil {
		return Lock{}, fmt.Errorf("%s: %w", path, err)
	}
	return Lock(file), nil
}

// hashesOf returns nil for a release that the lock file does not select.
func (l Lock) hashesOf(r Release) []string {
	if l.Pins[r.Provider] != r.Version {
		return nil
	}
	return l.Hashes[r.Provider]
}

// Releases returns what the lock file selects, in order of provider.
func (l Lock) Releases() (releases []Release) {
	for _, provider := range slices.Sorted(maps.Keys(l.Pins)) {
		releases = append(releases, Release{Provider: provider, Version: l.Pins[provider]})
	}
	return releases
}
