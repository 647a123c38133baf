package recent

import "testing"

func TestWhatIsUsedStaysAndTheRestIsDropped(t *testing.T) {
	m := New[int, int](10)
	m.Put(-1, 7)
	for n := range 1000 {
		m.Put(n, n)
		if value, _ := m.Get(-1); value != 7 || len(m.newer)+len(m.older) > 20 {
			t.Fatalf("after %d entries: got %d, and the map has %d", n, value, len(m.newer)+len(m.older))
		}
	}
	if _, found := m.Get(0); found {
		t.Error("the oldest entry is still there")
	}
}
