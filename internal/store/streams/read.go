package streams

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/nats-io/nats.go/jetstream"
)

// First returns the first message on a subject from a sequence on, or nil.
func First(ctx context.Context, stream jetstream.Stream, subject string, from uint64) (*jetstream.RawStreamMsg, error) {
	return read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return stream.GetMsg(ctx, from, jetstream.WithGetMsgSubject(subject))
	})
}

// Last returns the last message on a subject, or nil.
func Last(ctx context.Context, stream jetstream.Stream, subject string) (*jetstream.RawStreamMsg, error) {
	return read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return stream.GetLastMsgForSubject(ctx, subject)
	})
}

func read(ctx context.Context, get func(context.Context) (*jetstream.RawStreamMsg, error)) (*jetstream.RawStreamMsg, error) {
	msg, _, err := Retry(ctx, get)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}

// Messages yields those on a subject that come after seq.
func Messages(ctx context.Context, stream jetstream.Stream, subject string, seq uint64) iter.Seq2[*jetstream.RawStreamMsg, error] {
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		for after := seq; ; {
			msg, err := First(ctx, stream, subject, after+1)
			if err != nil {
				yield(nil, fmt.Errorf("reading %s: %w", subject, err))
			}
			if msg == nil || !yield(msg, nil) {
				return
			}
			after = msg.Sequence
		}
	}
}

// Fresh returns a handle of the caller's own, whose cached information has just been read.
func (s *Streams) Fresh(ctx context.Context, name string) (jetstream.Stream, error) {
	stream, _, err := Retry(ctx, func(ctx context.Context) (jetstream.Stream, error) { return s.JS.Stream(ctx, name) })
	return stream, Wrap(err, "reading stream %s", name)
}

// Subjects counts a stream's messages on each subject that matches filter.
func (s *Streams) Subjects(ctx context.Context, name, filter string) (map[string]uint64, error) {
	// Info would change a shared handle's cached copy.
	stream, err := s.JS.Stream(ctx, name)
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(filter))
	if err != nil {
		return nil, err
	}
	return info.State.Subjects, nil
}
