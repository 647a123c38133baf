// Package iters works with listings that can fail: sequences that end at their first error.
package iters

import "iter"

// Of returns a listing of items or, if err is set, of that error alone.
func Of[T any](items []T, err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err != nil {
			yield(*new(T), err)
			return
		}
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// Collect returns all the items of a listing.
func Collect[T any](items iter.Seq2[T, error]) (all []T, _ error) {
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

// Map yields what convert returns for each item, and leaves out those for which it returns nil.
func Map[In, Out any](items iter.Seq2[In, error], convert func(In) (*Out, error)) iter.Seq2[Out, error] {
	return func(yield func(Out, error) bool) {
		for item, err := range items {
			var out *Out
			if err == nil {
				out, err = convert(item)
			}
			if err != nil {
				yield(*new(Out), err)
				return
			}
			if out != nil && !yield(*out, nil) {
				return
			}
		}
	}
}

// FlatMap yields, one after another, the listings that expand returns for the items.
func FlatMap[In, Out any](items iter.Seq2[In, error], expand func(In) iter.Seq2[Out, error]) iter.Seq2[Out, error] {
	return func(yield func(Out, error) bool) {
		for item, err := range items {
			if err != nil {
				yield(*new(Out), err)
				return
			}
			for out, err := range expand(item) {
				if !yield(out, err) || err != nil {
					return
				}
			}
		}
	}
}

// Pages yields the items of each page, which it reads only when that is needed. The first page is at
// the zero position, and the last gives that as its next.
func Pages[T any, Position comparable](read func(at Position) (page []T, next Position, err error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var zero Position
		for at := zero; ; {
			page, next, err := read(at)
			for item, err := range Of(page, err) {
				if !yield(item, err) || err != nil {
					return
				}
			}
			if at = next; at == zero {
				return
			}
		}
	}
}
