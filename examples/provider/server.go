package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func newHandler(nodeReady <-chan struct{}, p *provider) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(p.collect))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		select {
		case <-nodeReady:
			if p.lowerPods.HasSynced() {
				fmt.Fprintln(w, "ok")
				return
			}
		default:
		}
		http.Error(w, "waiting for the clusters", http.StatusServiceUnavailable)
	})
	return mux
}

// collect makes one scrape's metrics from one call of Stats.
func (p *provider) collect(metrics chan<- prometheus.Metric) {
	gauge := func(name, help string, value int) {
		metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("tandem_"+name, help, nil, nil), prometheus.GaugeValue, float64(value))
	}
	counter := func(name, help string, value uint64) {
		metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("tandem_"+name, help, nil, nil), prometheus.CounterValue, float64(value))
	}
	stats := p.storage.Stats()
	gauge("syncer_pending_claims", "Claims that wait for their disk.", stats.Pending)
	gauge("syncer_bound_claims", "Claims that have their disk.", stats.Bound)
	gauge("syncer_releasing_volumes", "Volumes whose claim has gone, and that have yet to go.", stats.Releasing)
	gauge("syncer_retained_volumes", "Volumes that keep a disk and have no claim.", stats.Retained)
	gauge("syncer_lost_volumes", "Volumes whose disk cannot be found.", stats.Lost)
	gauge("syncer_orphans", "Lower claims and volumes that nothing in the upper cluster accounts for.", stats.Orphans)
	counter("syncer_reconciles_total", "Times that a volume was looked at.", stats.Reconciles)
	counter("syncer_reads_total", "Live reads of either cluster.", stats.Reads)
	counter("syncer_writes_total", "Writes to either cluster.", stats.Writes)
	counter("syncer_errors_total", "Reads and writes that failed.", stats.Errors)
	metrics <- prometheus.MustNewConstSummary(
		prometheus.NewDesc("tandem_syncer_bind_seconds", "Time from taking on a claim until it is Bound.", nil, nil),
		stats.Binds, stats.BindTime.Seconds(), nil)
	counter("provider_pod_retries_total", "Times that a pod had to be tried again.", p.retries.Load())
}
