package secrets

import "slices"

// Searcher examines one string at a time, in every form to which it decodes. The zero value knows no
// secrets. It is for one goroutine.
type Searcher struct {
	// Known has the secrets of whole states, and first those of the state that is being examined.
	Known []*Set
	// Parts has those of the instance that is being examined.
	Parts Parts

	decoder decoder
}

// Check returns the rule by which text must be hidden, or None.
func (s *Searcher) Check(text []byte) Rule { return s.check(text, true) }

// HasCopy is Check for known secrets alone. It is for text that has names and no values, such as a type.
func (s *Searcher) HasCopy(text []byte) bool { return s.check(text, false) != None }

func (s *Searcher) check(text []byte, recognizing bool) (rule Rule) {
	if len(text) < minAssignment {
		return None
	}
	if s.Parts.unknown && len(text) >= minLength {
		return Limit
	}
	lacksASCII := func(set *Set) bool { return set != nil && set.lacksASCII }
	s.decoder.everyOffset = slices.ContainsFunc(s.Known, lacksASCII) || lacksASCII(s.Parts.set)
	withinLimits := s.decoder.eachForm(text, func(f form) bool {
		rule = s.findCopy(f)
		if rule == None && recognizing {
			recognize(f, false, func(found Rule, secret []byte) bool {
				if found == KeyID && s.isOwnKeyID(secret) {
					return true
				}
				rule = found
				return false
			})
		}
		return rule == None
	})
	if !withinLimits {
		return Limit
	}
	return rule
}

func (s *Searcher) findCopy(f form) Rule {
	for _, set := range s.Known {
		switch {
		case !set.In(f.text):
		case f.layers > 0:
			return EncodedCopy
		default:
			return Copy
		}
	}
	if s.Parts.set.In(f.text) {
		return DocumentPart
	}
	return None
}

// Recognize adds to c the secrets in text that anyone would recognise.
func (s *Searcher) Recognize(text []byte, c *Collector) {
	if len(text) < minLength {
		return
	}
	s.decoder.everyOffset = false
	s.decoder.eachForm(text, func(f form) bool {
		recognize(f, true, func(rule Rule, secret []byte) bool {
			c.AddRecognized(rule, secret)
			return true
		})
		return true
	})
}
