// Package metrics has a Prometheus collector for each of Tandem's Stats. It does not import controller-runtime.
//
// Each function takes a Stats method, which it calls once for each scrape, and labels that tell several instances of
// one type apart. The labels may be nil. Nothing is registered until the host does so.
package metrics

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
)

// A sheet takes down the metrics of one Stats value.
type sheet chan<- prometheus.Metric

func (s sheet) gauge(name, help string, value int) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, float64(value))
}

func (s sheet) flag(name, help string, set bool) {
	value := 0
	if set {
		value = 1
	}
	s.gauge(name, help, value)
}

func (s sheet) counter(name, help string, value uint64) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.CounterValue, float64(value))
}

func (s sheet) summary(name, help string, count uint64, sum float64) {
	s <- prometheus.MustNewConstSummary(prometheus.NewDesc(name, help, nil, nil), count, sum, nil)
}

func collect[S any](prefix string, labels prometheus.Labels, stats func() S, fill func(sheet, S)) prometheus.Collector {
	if stats == nil {
		return prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) {
			err := errors.New("metrics: the stats function is nil")
			metrics <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		})
	}
	return prometheus.WrapCollectorWith(labels, prometheus.WrapCollectorWithPrefix(prefix, collector[S]{stats, fill}))
}

type collector[S any] struct {
	stats func() S
	fill  func(sheet, S)
}

// Describe fills a sheet from the zero value, so that only a scrape calls the host.
func (c collector[S]) Describe(descs chan<- *prometheus.Desc) {
	prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) { c.fill(metrics, *new(S)) }).Describe(descs)
}

func (c collector[S]) Collect(metrics chan<- prometheus.Metric) { c.fill(metrics, c.stats()) }
