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

// Open creates or updates the streams, and marks them with an identity.
func Open(ctx context.Context, js jetstream.JetStream, c Config, identity string) (*Streams, error) {
	if err := CheckServer(js.Conn()); err != nil {
		return nil, err
	}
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
	return &Streams{JS: js, Ledger: streams[LedgerStream], Events: streams[EventStream], Registers: streams[RegisterStream], Activity: streams[ActivityStream]}, nil
}

// update gives a stream the wanted settings, except for defaults that are below what it has.
func (c Config) update(ctx context.Context, js jetstream.JetStream, stream jetstream.Stream, want jetstream.StreamConfig) (jetstream.Stream, error) {
	const unlimited = -1
	have := stream.CachedInfo().Config
	if c.Replicas == 0 {
		want.Replicas = have.Replicas
	}
	givenSize := map[string]int64{LedgerStream: c.LedgerBytes, EventStream: c.QueueBytes, HistoryStream: c.QueueBytes, events.RenderedStream: c.QueueBytes}
	if givenSize[want.Name] == 0 && (have.MaxBytes > want.MaxBytes || have.MaxBytes == unlimited) {
		want.MaxBytes = have.MaxBytes
	}
	// NATS has no conditional update, so a needless one could undo what another process has just raised.
	if sameSettings(have, want) {
		return stream, nil
	}
	return js.UpdateStream(ctx, want)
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
