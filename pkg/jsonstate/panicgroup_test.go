package jsonstate

import (
	"strings"
	"testing"
)

func TestPanicGroupRepeatsAPanicInWait(t *testing.T) {
	t.Parallel()
	var g panicGroup
	finished := false
	g.Go(func() { panic("a bug") })
	g.Go(func() { finished = true })
	defer func() {
		if cause, _ := recover().(string); !finished || !strings.HasPrefix(cause, "a bug\n") || !strings.Contains(cause, t.Name()) {
			t.Errorf("finished is %t, and the panic is %q; want its value and where it began", finished, cause)
		}
	}()
	g.Wait()
}
