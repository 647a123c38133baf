//go:build e2e

package deploy_test

import (
	"bytes"
	"testing"
)

// A stage applies any size that it is given, so a default in the chart would shrink a larger stream.
func TestTheChartPassesAStreamSizeOnlyIfOneIsSet(t *testing.T) {
	t.Parallel()
	for variable, setting := range map[string]string{"STATEMILL_LEDGER_SIZE": "nats.ledgerSize=8GiB", "STATEMILL_QUEUE_SIZE": "nats.queueSize=1GiB"} {
		count := func(args ...string) (n int) {
			for _, o := range manifests(t, args...) {
				n += bytes.Count(o.text, []byte(variable))
			}
			return n
		}
		if unset, set := count(), count("--set", setting); unset != 0 || set != 4 {
			t.Errorf("%d stages get %s by default and %d with %s, want 0 and 4", unset, variable, set, setting)
		}
	}
}
