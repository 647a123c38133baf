package bucket

import (
	"fmt"
	"iter"
	"slices"
	"time"
)

// byKey is for the clouds that list a key's versions together, but not newest first. It gives each
// key's versions to oldestFirst, to put in that order.
func byKey(objects iter.Seq2[Object, error], oldestFirst func([]Object)) iter.Seq2[Object, error] {
	return inGroups(objects, func(a, b Object) bool { return a.Key == b.Key }, func(versions []Object) {
		oldestFirst(versions)
		for i := 1; i < len(versions); i++ {
			if earliest := versions[i-1].Time.Add(time.Microsecond); versions[i].Time.Before(earliest) {
				versions[i].Time = earliest
			}
		}
		slices.Reverse(versions)
	})
}

// inGroups holds back neighbours that belong together, and yields them once arrange has changed them.
func inGroups(objects iter.Seq2[Object, error], together func(a, b Object) bool, arrange func([]Object)) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		var group []Object
		flush := func() bool {
			arrange(group)
			for ; len(group) > 0; group = group[1:] {
				if !yield(group[0], nil) {
					return false
				}
			}
			return true
		}
		for o, err := range objects {
			if err != nil {
				yield(Object{}, err)
				return
			}
			if len(group) > 0 && !together(group[0], o) && !flush() {
				return
			}
			group = append(group, o)
		}
		flush()
	}
}

// formerID is the ID that the first release gave a current object on Google Cloud or Azure.
func formerID(key string, modified time.Time, size int64, md5 []byte) string {
	return objectID(key, "", fmt.Sprintf("%d %d %x", modified.UnixNano(), size, md5))
}
