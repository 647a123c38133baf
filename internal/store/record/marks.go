package record

import "slices"

// Marks is what the versions of a workspace mark as sensitive. It has keyed hashes, and no value.
type Marks struct {
	// Key is that of the hashes.
	Key []byte `json:"key"`
	// Marks lists each under the position of the newest version that it applies to.
	Marks map[string][]string `json:"marks,omitempty"`
	// Read lists the positions of the versions whose marks are included, under the basis on which each was read.
	Read map[string][]string `json:"read,omitempty"`
	// Rules is the revision of the rules of redaction, and Schemas a digest of the cached schemas, for which Read holds.
	Rules   int    `json:"rules,omitempty"`
	Schemas string `json:"schemas,omitempty"`
	// Superseding is a digest of which schemas had been replaced or deleted by then.
	Superseding string `json:"superseding,omitempty"`
}

// Merge adds another record's marks, which must have the same key.
func (m *Marks) Merge(other *Marks) {
	if m.Marks == nil {
		m.Marks = map[string][]string{}
	}
	for position, marks := range other.Marks {
		m.Marks[position] = slices.Compact(slices.Sorted(slices.Values(append(m.Marks[position], marks...))))
	}
}
