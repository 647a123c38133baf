package acquire

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/statemill/statemill/pkg/schemacache"
)

// Lock is a lock file: the releases that it selects, and the hashes of their packages.
type Lock map[Release][]string

// ReadLock reads a lock file.
func ReadLock(path string) (Lock, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := schemacache.ParseLockFile(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	lock := Lock{}
	for provider, version := range file.Pins {
		lock[Release{Provider: provider, Version: version}] = file.Hashes[provider]
	}
	return lock, nil
}

// Releases returns what the lock file selects, in order of provider.
func (l Lock) Releases() []Release {
	return slices.SortedFunc(maps.Keys(l), func(a, b Release) int { return strings.Compare(a.Provider, b.Provider) })
}

// Pins returns the version of each provider.
func (l Lock) Pins() schemacache.Pins {
	pins := schemacache.Pins{}
	for r := range l {
		pins[r.Provider] = r.Version
	}
	return pins
}
