package bucket

import (
	"fmt"
	"iter"
	"slices"
	"time"
)

// byKey is for the clouds that list a key's versions together, but not newest first. It gives each
// key's entries to history, which returns them as objects, oldest first.
func byKey[Entry any](entries iter.Seq2[Entry, error], key func(Entry) string, history func([]Entry) []Object) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		var group []Entry
		flush := func() bool {
			objects := history(group)
			group = nil
			for i := 1; i < len(objects); i++ {
				if earliest := objects[i-1].Time.Add(time.Microsecond); objects[i].Time.Before(earliest) {
					objects[i].Time = earliest
				}
			}
			for _, o := range slices.Backward(objects) {
				if !yield(o, nil) {
					return false
				}
			}
			return true
		}
		for entry, err := range entries {
			if err != nil {
				yield(Object{}, err)
				return
			}
			if len(group) > 0 && key(group[0]) != key(entry) && !flush() {
				return
			}
			group = append(group, entry)
		}
		flush()
	}
}

// formerID is the ID that the first release gave a current object on Google Cloud or Azure.
func formerID(key string, modified time.Time, size int64, md5 []byte) string {
	return objectID(key, "", fmt.Sprintf("%d %d %x", modified.UnixNano(), size, md5))
}
