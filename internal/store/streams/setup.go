package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/pkg/events"
)

// apply creates or updates every stream, and returns them by name.
func (c Config) apply(ctx context.Context, js jetstream.JetStream, identity string) (map[string]jetstream.Stream, error) {
	wanted, streams := c.Definitions(identity), map[string]jetstream.Stream{}
	mostReplicas := 1
	for _, want := range wanted {
		stream, err := js.Stream(ctx, want.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("setting up stream %s: %w", want.Name, err)
		}
		streams[want.Name] = stream
		mostReplicas = max(mostReplicas, stream.CachedInfo().Config.Replicas)
	}
	for _, want := range wanted {
		var err error
		if stream, exists := streams[want.Name]; exists {
			streams[want.Name], err = c.update(ctx, js, stream, want)
		} else {
			want.Replicas = cmp.Or(c.Replicas, mostReplicas)
			streams[want.Name], err = js.CreateStream(ctx, want)
		}
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			err = errBehind // Another process has just created it, so the next attempt will find it.
		}
		if err != nil {
			return nil, fmt.Errorf("setting up stream %s: %w", want.Name, err)
		}
	}
	return streams, nil
}

// update gives a stream the wanted settings, except for defaults that are below what it has.
func (c Config) update(ctx context.Context, js jetstream.JetStream, stream jetstream.Stream, want jetstream.StreamConfig) (jetstream.Stream, error) {
	const unlimited = -1
	have := stream.CachedInfo().Config
	if c.Replicas == 0 {
		want.Replicas = have.Replicas
	}
	if !c.setsSize(want.Name) && (have.MaxBytes > want.MaxBytes || have.MaxBytes == unlimited) {
		want.MaxBytes = have.MaxBytes
	}
	// NATS has no conditional update, so a needless one could undo what another process has just raised.
	if sameSettings(have, want) {
		return stream, nil
	}
	return js.UpdateStream(ctx, want)
}

func (c Config) setsSize(stream string) bool {
	switch stream {
	case LedgerStream:
		return c.LedgerBytes != 0
	case EventStream, HistoryStream, events.RenderedStream:
		return c.QueueBytes != 0
	default:
		return false
	}
}

// sameSettings ignores what the server fills in for settings that statemill leaves out.
func sameSettings(have, want jetstream.StreamConfig) bool {
	for _, limit := range []*int64{&want.MaxMsgs, &want.MaxMsgsPerSubject} {
		*limit = cmp.Or(*limit, -1)
	}
	want.MaxConsumers, want.MaxMsgSize, want.Duplicates = -1, -1, have.Duplicates
	have.Metadata = maps.Clone(have.Metadata)
	maps.DeleteFunc(have.Metadata, func(key, _ string) bool { return strings.HasPrefix(key, "_nats.") })
	return reflect.DeepEqual(have, want)
}
