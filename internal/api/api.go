// Package api defines what the HTTP API sends and receives, as docs/reference/api.md describes it. It shares no
// type with package record, so that a new stored field is published only if it is added here too.
package api

import (
	"errors"
	"fmt"
	"iter"
	"net/http"
)

// Error is the body of a reply that is not a success.
type Error struct {
	Status int `json:"-"`
	// Code is stable. Message is for people.
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an error with an HTTP status and a code.
func Errorf(status int, code, format string, args ...any) *Error {
	return &Error{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

// BadRequest returns the error for a request that is not well formed.
func BadRequest(format string, args ...any) *Error {
	return Errorf(http.StatusBadRequest, "bad_request", format, args...)
}

// NotFound returns the error for a request that names something that does not exist.
func NotFound(format string, args ...any) *Error {
	return Errorf(http.StatusNotFound, "not_found", format, args...)
}

// StatusOf returns the HTTP status of the *Error in err, or 0 if it has none.
func StatusOf(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status
	}
	return 0
}

// Page is part of a listing. Next, if set, is the `after` parameter for the following page.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty"`
}

// ReadPage returns the first items of a listing. position gives the value of `after` that resumes behind an item.
func ReadPage[T any](items iter.Seq2[T, error], limit int, position func(T) string) (Page[T], error) {
	page := Page[T]{Items: []T{}}
	for item, err := range items {
		if err != nil {
			return Page[T]{}, err
		}
		if len(page.Items) == limit {
			page.Next = position(page.Items[limit-1])
			break
		}
		page.Items = append(page.Items, item)
	}
	return page, nil
}
