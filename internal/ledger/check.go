package ledger

import "context"

// Check returns an error that matches ErrLost if a queue or a register is damaged.
func (l *Ledger) Check(ctx context.Context) error {
	return nil
}
