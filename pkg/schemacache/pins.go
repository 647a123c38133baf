package schemacache

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"

	"github.com/statemill/statemill/pkg/internal/address"
)

// Pins maps a fully qualified provider address to a version.
type Pins map[string]string

// maxVersionLength keeps a version usable as part of a file name.
const maxVersionLength = 64

// invalidError is a message that matches ErrInvalid.
type invalidError string

func (e invalidError) Error() string        { return string(e) }
func (e invalidError) Is(target error) bool { return target == ErrInvalid }

func invalid(format string, args ...any) error { return invalidError(fmt.Sprintf(format, args...)) }

// Normalize checks the pins and returns them with full addresses and plain versions. It accepts
// short addresses, such as hashicorp/aws and aws. Its errors match ErrInvalid.
func (p Pins) Normalize() (Pins, error) {
	out := make(Pins, len(p))
	for _, given := range slices.Sorted(maps.Keys(p)) {
		if _, err := out.add(given, p[given]); err != nil {
			return nil, err
		}
	}
	return out, nil
}

// add returns the provider's full address.
func (p Pins) add(givenAddress, givenVersion string) (string, error) {
	provider, ok := address.Source(strings.TrimSpace(givenAddress))
	if !ok {
		return "", invalid("%q is not a provider address such as hashicorp/aws", givenAddress)
	}
	parsed, err := version.NewSemver(strings.TrimSpace(givenVersion))
	if err != nil || len(givenVersion) > maxVersionLength {
		return "", invalid("%s: %q is not one version, such as 6.46.0", provider, givenVersion)
	}
	if other, ok := p[provider]; ok && other != parsed.String() {
		return "", invalid("%s is pinned to both %s and %s", provider, other, parsed)
	}
	p[provider] = parsed.String()
	return provider, nil
}
