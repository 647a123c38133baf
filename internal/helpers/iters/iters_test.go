package iters_test

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/helpers/iters"
)

func TestFlatMapEndsAtTheFirstError(t *testing.T) {
	failure := errors.New("failed")
	expand := func(n int) iter.Seq2[int, error] {
		if n < 0 {
			return iters.Of[int](nil, failure)
		}
		return iters.Of(slices.Repeat([]int{n}, n), nil)
	}
	for _, c := range []struct {
		items iter.Seq2[int, error]
		want  string
	}{
		{iters.Of([]int{1, 0, 2}, nil), "1 2 2"},
		{iters.Of([]int{1, -1, 2}, nil), "1 failed"},
		{iters.Of([]int{1}, failure), "failed"},
	} {
		var got []string
		for n, err := range iters.FlatMap(c.items, expand) {
			got = append(got, fmt.Sprint(cmp.Or[any](err, n)))
		}
		if text := strings.Join(got, " "); text != c.want {
			t.Errorf("got %q, want %q", text, c.want)
		}
	}
}
