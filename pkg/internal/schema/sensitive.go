package schema

import "slices"

// SensitiveNames is the attributes that any of several types calls sensitive, as a tree of names. It
// leaves out lists, sets and maps, because a provider's versions turn one into another, or into a single block.
type SensitiveNames struct {
	Name      string
	Sensitive bool
	Fields    []*SensitiveNames
}

// Add adds a type's sensitive attributes.
func (s *SensitiveNames) Add(t *Type) {
	for t.Elem != nil {
		t = t.Elem
	}
	for _, f := range t.Fields {
		if !f.Sensitive && !f.Type.HasSensitive {
			continue
		}
		at := slices.IndexFunc(s.Fields, func(known *SensitiveNames) bool { return known.Name == f.Name })
		if at < 0 {
			at, s.Fields = len(s.Fields), append(s.Fields, &SensitiveNames{Name: f.Name})
		}
		s.Fields[at].Sensitive = s.Fields[at].Sensitive || f.Sensitive
		s.Fields[at].Add(f.Type)
	}
}
