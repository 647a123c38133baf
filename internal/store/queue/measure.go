package queue

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/statemill/statemill/internal/store/streams"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/pkg/events"
)

// Backlog measures a queue, whether or not any worker has ever run.
func (qs *Queues) Backlog(ctx context.Context, q Queue) (api.Backlog, error) {
	_, filter := q.source()
	stream, subjects, done, err := qs.countJobs(ctx, q)
	if err != nil {
		return api.Backlog{}, fmt.Errorf("measuring the %s queue: %w", q, err)
	}
	var jobs uint64
	for _, n := range subjects {
		jobs += n
	}
	// A consumer's counts can miss a job that is being handed out, so the stream decides whether any is left.
	oldest, err := streams.First(ctx, stream, filter, done+1)
	if oldest == nil {
		return api.Backlog{Queue: string(q)}, err
	}
	return api.Backlog{Queue: string(q), Jobs: max(1, jobs), Oldest: oldest.Time}, nil
}

// BacklogWithin is Backlog for the jobs of some workspaces. In Live, it also counts a job that was
// finished before an earlier one.
func (qs *Queues) BacklogWithin(ctx context.Context, q Queue, scope pattern.Set) (api.Backlog, error) {
	backlog := api.Backlog{Queue: string(q)}
	_, filter := q.source()
	// In every queue, the workspace's name starts at the filter's first wildcard.
	inScope := func(subject string) bool {
		org, rest, _ := strings.Cut(subject[strings.IndexAny(filter, "*>"):], ".")
		name, _, _ := strings.Cut(rest, ".")
		return scope.Match(events.Workspace{Org: org, Name: name})
	}
	add := func(jobs uint64, first *jetstream.RawStreamMsg) {
		if backlog.Jobs == 0 || first.Time.Before(backlog.Oldest) {
			backlog.Oldest = first.Time
		}
		backlog.Jobs += jobs
	}
	stream, subjects, done, err := qs.countJobs(ctx, q)
	if err != nil {
		return backlog, fmt.Errorf("measuring the %s queue: %w", q, err)
	}
	if q == Live {
		for msg, err := range streams.Messages(ctx, stream, filter, done) {
			if err != nil {
				return backlog, err
			}
			if inScope(msg.Subject) {
				add(1, msg)
			}
		}
		return backlog, nil
	}
	for subject, jobs := range subjects {
		if !inScope(subject) {
			continue
		}
		first, err := streams.First(ctx, stream, subject, 1)
		if err != nil {
			return backlog, err
		}
		if first != nil {
			add(jobs, first)
		}
	}
	return backlog, nil
}

// countJobs returns a queue's stream, its unfinished jobs by subject, and a sequence up to which there is none.
func (qs *Queues) countJobs(ctx context.Context, q Queue) (stream jetstream.Stream, jobs map[string]uint64, done uint64, err error) {
	name, filter := q.source()
	if stream, err = qs.streams.JS.Stream(ctx, name); err != nil {
		return nil, nil, 0, err
	}
	// Only the ledger keeps a job once it is done. Its consumer has one count for all subjects.
	if q == Live {
		consumer, err := stream.Consumer(ctx, string(q))
		if err == nil {
			info := consumer.CachedInfo()
			return stream, map[string]uint64{filter: info.NumPending + uint64(info.NumAckPending)}, info.AckFloor.Stream, nil
		}
		if !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return nil, nil, 0, err
		}
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(filter))
	if err != nil {
		return nil, nil, 0, err
	}
	return stream, info.State.Subjects, 0, nil
}
