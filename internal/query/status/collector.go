package status

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/store/record"
)

const (
	// /metrics needs no token, so scrapes within this time share one reading.
	cacheTime = 2 * time.Second
	// readTimeout is half of Prometheus's default for a scrape.
	readTimeout = 5 * time.Second
)

// collector reports on the whole installation, so every replica gives the same values.
type collector struct {
	reporter *Reporter
	log      *zap.Logger

	up, jobs, oldest, failed, bytes, limit, held *prometheus.Desc

	mu     sync.Mutex
	readAt time.Time
	gauges []prometheus.Metric
}

// Collector returns gauges of the queues, streams, failed jobs and held workspaces.
func (r *Reporter) Collector(log *zap.Logger) prometheus.Collector {
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, labels, nil)
	}
	return &collector{
		reporter: r, log: log,
		up:     desc("statemill_status_up", "1 if the queues, streams, failed jobs and held workspaces could be read."),
		jobs:   desc("statemill_queue_jobs", "Unfinished jobs.", "queue"),
		oldest: desc("statemill_queue_oldest_seconds", "Age of the oldest unfinished job, or 0.", "queue"),
		failed: desc("statemill_failed_jobs", "Jobs that were given up, and not yet retried or discarded."),
		bytes:  desc("statemill_stream_bytes", "Size of a stream that refuses writes when it is full.", "stream"),
		limit:  desc("statemill_stream_limit_bytes", "Size at which the stream is full.", "stream"),
		held:   desc("statemill_held_workspaces", "Workspaces that are not publishing. Stopped ones need an operator.", "reason", "stopped"),
	}
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.up, c.jobs, c.oldest, c.failed, c.bytes, c.limit, c.held} {
		out <- desc
	}
}

// Collect never fails the scrape, whose other metrics matter most in an outage.
func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) > cacheTime {
		ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
		defer cancel()
		c.gauges = nil
		up := 1.0
		if err := c.read(ctx); err != nil {
			c.log.Warn("cannot measure the pipeline", zap.Error(err))
			up = 0
		}
		c.add(c.up, up)
		c.readAt = time.Now()
	}
	for _, gauge := range c.gauges {
		out <- gauge
	}
}

func (c *collector) add(desc *prometheus.Desc, value float64, labels ...string) {
	c.gauges = append(c.gauges, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...))
}

func (c *collector) read(ctx context.Context) error {
	pipeline, err := c.reporter.Pipeline(ctx, pattern.Set{"*"})
	if err != nil {
		return err
	}
	for _, q := range pipeline.Queues {
		var age time.Duration
		if !q.Oldest.IsZero() {
			age = max(0, time.Since(q.Oldest))
		}
		c.add(c.jobs, float64(q.Jobs), q.Queue)
		c.add(c.oldest, age.Seconds(), q.Queue)
	}
	for _, stream := range pipeline.Streams {
		c.add(c.bytes, float64(stream.Bytes), stream.Stream)
		c.add(c.limit, float64(stream.Limit), stream.Stream)
	}
	c.add(c.failed, float64(pipeline.Failed))
	return c.readHolds(ctx)
}

func (c *collector) readHolds(ctx context.Context) error {
	holds, err := c.reporter.Held(ctx)
	if err != nil {
		return err
	}
	counts := map[record.Hold]int{}
	for _, hold := range holds {
		counts[record.Hold{Reason: hold.Reason, Stopped: hold.Stopped}]++
	}
	for kind, n := range counts {
		c.add(c.held, float64(n), kind.Reason, strconv.FormatBool(kind.Stopped))
	}
	return nil
}
