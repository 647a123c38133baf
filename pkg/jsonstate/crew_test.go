package jsonstate

import (
	"strings"
	"testing"
)

func TestAPanicInACrewReachesWhoeverWaits(t *testing.T) {
	t.Parallel()
	var c crew
	finished := false
	c.Go(func() { panic("a bug") })
	c.Go(func() { finished = true })
	defer func() {
		if cause, _ := recover().(string); !finished || !strings.HasPrefix(cause, "a bug\n") || !strings.Contains(cause, t.Name()) {
			t.Errorf("finished is %t, and the panic is %q; want its value and where it began", finished, cause)
		}
	}()
	c.Wait()
}
