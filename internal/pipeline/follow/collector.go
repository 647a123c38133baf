package follow

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
)

// collector reads what the following replica stored, so every replica gives the same values.
type collector struct {
	follower                                    *Follower
	lastPoll, interval, workspaces, lag, errors *prometheus.Desc
}

func newCollector(f *Follower) collector {
	desc := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc("statemill_source_"+name, help, []string{"source"}, nil)
	}
	return collector{
		follower:   f,
		lastPoll:   desc("last_poll_timestamp_seconds", "When a followed source was last listed, or 0."),
		interval:   desc("poll_interval_seconds", "How often it is due to be listed."),
		workspaces: desc("workspaces", "Workspaces that the last listing matched."),
		lag:        desc("lag_seconds", "Age of the oldest version that is known and not yet taken in, or 0."),
		errors:     desc("errors", "Failures in the last poll."),
	}
}

func (c collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.lastPoll, c.interval, c.workspaces, c.lag, c.errors} {
		out <- desc
	}
}

// Collect never fails the scrape. statemill_status_up shows whether NATS answers.
func (c collector) Collect(out chan<- prometheus.Metric) {
	const readTimeout = 3 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	sources, err := c.follower.Sources(ctx)
	if err != nil {
		c.follower.Log.Warn("cannot measure the followed sources", zap.Error(err))
	}
	for _, s := range sources {
		for desc, value := range map[*prometheus.Desc]float64{
			c.lastPoll: float64(max(0, s.LastPoll.Unix())), c.interval: c.follower.Interval.Seconds(),
			c.workspaces: float64(s.Workspaces), c.lag: s.LagSeconds, c.errors: float64(s.Errors),
		} {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, s.Source)
		}
	}
}
