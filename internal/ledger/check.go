package ledger

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/internal/record"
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
