package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/internal/store/record"
)

// CheckRegisters returns an error that matches record.ErrCorrupt if a register that NATS lists cannot be read.
func (l *Ledger) CheckRegisters(ctx context.Context) error {
	subjects, err := l.subjects(ctx, registerStream, registerPrefix+">")
	if err != nil {
		return fmt.Errorf("listing the registers: %w", err)
	}
	for subject := range subjects {
		msg, err := lastMessage(ctx, l.registers, subject)
		if err == nil && msg == nil {
			err = ErrLost // Nothing removes a register.
		}
		if err == nil {
			_, err = record.Decode[json.RawMessage](msg.Data)
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", subject, err)
		}
	}
	return nil
}

// ExplainDamagedConsumer adds advice to an error that means that NATS cannot load a consumer's files.
func ExplainDamagedConsumer(err error) error {
	// These failures share their codes with others.
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok &&
		(strings.Contains(refusal.Description, "creating store for consumer") || strings.Contains(refusal.Description, "unsupported consumer")) {
		return fmt.Errorf("%w; NATS cannot load that consumer's files, so stop the servers and run `statemill recover`. "+
			"With an external NATS, or a consumer of your own, first stop NATS and delete the consumer's folder, which is under obs in its stream's", err)
	}
	return err
}

// subjects counts a stream's messages on each subject that matches filter.
func (l *Ledger) subjects(ctx context.Context, name, filter string) (map[string]uint64, error) {
	// Info would change a shared handle's cached copy.
	stream, err := l.js.Stream(ctx, name)
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(filter))
	if err != nil {
		return nil, err
	}
	return info.State.Subjects, nil
}
