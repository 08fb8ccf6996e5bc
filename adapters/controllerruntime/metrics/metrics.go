// Package metrics has a Prometheus collector for each of Tandem's Stats. It does not import controller-runtime.
//
// Each function takes a Stats method, which it calls once for each scrape, and labels that tell several instances of
// one type apart. The labels may be nil. Nothing is registered until the host does so:
//
//	err := registry.Register(metrics.Guard(guard.Stats, prometheus.Labels{"finalizer": name}))
package metrics

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
)

// A sheet takes down the metrics of one Stats value. To describe them, it is filled from the zero value.
type sheet struct {
	prefix string
	labels prometheus.Labels
	emit   func(*prometheus.Desc, prometheus.Metric)
}

func (s sheet) add(name, help string, build func(*prometheus.Desc) (prometheus.Metric, error)) {
	desc := prometheus.NewDesc(s.prefix+name, help, nil, s.labels)
	metric, err := build(desc)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.emit(desc, metric)
}

func (s sheet) gauge(name, help string, value int) {
	s.add(name, help, func(desc *prometheus.Desc) (prometheus.Metric, error) {
		return prometheus.NewConstMetric(desc, prometheus.GaugeValue, float64(value))
	})
}

func (s sheet) flag(name, help string, set bool) {
	value := 0
	if set {
		value = 1
	}
	s.gauge(name, help, value)
}

func (s sheet) counter(name, help string, value uint64) {
	s.add(name, help, func(desc *prometheus.Desc) (prometheus.Metric, error) {
		return prometheus.NewConstMetric(desc, prometheus.CounterValue, float64(value))
	})
}

func (s sheet) summary(name, help string, count uint64, sum float64) {
	s.add(name, help, func(desc *prometheus.Desc) (prometheus.Metric, error) {
		return prometheus.NewConstSummary(desc, count, sum, nil)
	})
}

type collector[S any] struct {
	prefix string
	labels prometheus.Labels
	stats  func() S
	fill   func(sheet, S)
}

func (c collector[S]) Describe(descs chan<- *prometheus.Desc) {
	if c.stats == nil {
		descs <- prometheus.NewInvalidDesc(errors.New("metrics: the stats function is nil"))
		return
	}
	var zero S
	c.fill(sheet{c.prefix, c.labels, func(desc *prometheus.Desc, _ prometheus.Metric) { descs <- desc }}, zero)
}

func (c collector[S]) Collect(metrics chan<- prometheus.Metric) {
	c.fill(sheet{c.prefix, c.labels, func(_ *prometheus.Desc, metric prometheus.Metric) { metrics <- metric }}, c.stats())
}
