package publish

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	published *prometheus.CounterVec
	holds     *prometheus.CounterVec
	lag       prometheus.Histogram
}

func newMetrics(registerer prometheus.Registerer) metrics {
	with := promauto.With(registerer)
	m := metrics{
		published: with.NewCounterVec(prometheus.CounterOpts{
			Name: "statemill_published_total", Help: "Versions published, by whether JSON state went with them.",
		}, []string{"json"}),
		holds: with.NewCounterVec(prometheus.CounterOpts{
			Name: "statemill_publish_holds_total", Help: "Times that a workspace was found stopped or waiting, by reason.",
		}, []string{"reason"}),
		lag: with.NewHistogram(prometheus.HistogramOpts{
			Name: "statemill_publish_lag_seconds", Help: "Time from a version's arrival to its publication.",
			Buckets: prometheus.ExponentialBuckets(0.01, 2.5, 15),
		}),
	}
	// A series that first appears at 1 shows no increase, and would raise no alert.
	for _, reason := range []string{
		ReasonDiverged, ReasonLineage, ReasonSerial, ReasonNoWorkspace, ReasonEncrypted, ReasonRefused, ReasonDamaged,
		ReasonSchema, ReasonLocked, ReasonLockLeft, ReasonError,
	} {
		m.holds.WithLabelValues(reason)
	}
	m.published.WithLabelValues("true")
	m.published.WithLabelValues("false")
	return m
}
