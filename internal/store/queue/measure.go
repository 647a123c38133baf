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
	name, filter := q.source()
	var jobs, done uint64
	stream, err := qs.streams.JS.Stream(ctx, name)
	if err == nil {
		jobs, done, err = countJobs(ctx, stream, q)
	}
	if err != nil {
		return api.Backlog{}, fmt.Errorf("measuring the %s queue: %w", q, err)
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
	name, filter := q.source()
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
	stream, err := qs.streams.JS.Stream(ctx, name)
	if err != nil {
		return backlog, fmt.Errorf("measuring the %s queue: %w", q, err)
	}
	if q == Live {
		_, done, err := countJobs(ctx, stream, q)
		if err != nil {
			return backlog, fmt.Errorf("measuring the %s queue: %w", q, err)
		}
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
	subjects, err := qs.streams.Subjects(ctx, name, filter)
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
	return backlog, err
}

// countJobs returns the number of unfinished jobs, and a sequence up to which there is none.
func countJobs(ctx context.Context, stream jetstream.Stream, q Queue) (jobs, done uint64, err error) {
	// Only the ledger keeps a job once it is done.
	if q == Live {
		consumer, err := stream.Consumer(ctx, string(q))
		if err == nil {
			info := consumer.CachedInfo()
			return info.NumPending + uint64(info.NumAckPending), info.AckFloor.Stream, nil
		}
		if !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return 0, 0, err
		}
	}
	_, filter := q.source()
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(filter))
	if err != nil {
		return 0, 0, err
	}
	for _, n := range info.State.Subjects {
		jobs += n
	}
	return jobs, 0, nil
}
