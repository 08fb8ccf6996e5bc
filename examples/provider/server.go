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

	"github.com/tandem/tandem/adapters/controllerruntime/metrics"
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
	registry.MustRegister(
		metrics.Syncer(p.storage.Stats, nil),
		prometheus.NewCounterFunc(
			prometheus.CounterOpts{Name: "tandem_provider_pod_retries_total", Help: "Times that a pod had to be tried again."},
			func() float64 { return float64(p.pods.retries.Load()) }),
	)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		select {
		case <-nodeReady:
			fmt.Fprintln(w, "ok")
		default:
			http.Error(w, "waiting for the clusters", http.StatusServiceUnavailable)
		}
	})
	return mux
}
