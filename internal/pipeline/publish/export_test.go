package publish

import "time"

// Tests wait on conditions, so the pauses between tries only slow them down.
func init() {
	recheckDelay, heldRetry.First, heldRetry.Max = 50*time.Millisecond, 50*time.Millisecond, 100*time.Millisecond
}

// WithShortPauses keeps the pauses between calls to the platform from growing.
func (p *Publisher) WithShortPauses() *Publisher {
	p.sender.MaxPause = 100 * time.Millisecond
	return p
}
