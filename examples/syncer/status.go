package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/syncer"
)

const (
	// probeTimeout is below the timeout of the Deployment's readiness probe.
	probeTimeout = 4 * time.Second
	// probeReuse bounds the requests that anybody who reaches the port can cause.
	probeReuse = time.Second
)

// status answers probes and scrapes.
type status struct {
	// running is nil while this replica waits for the lease.
	running atomic.Pointer[syncer.Syncer]

	// The clients are not the syncer's, so that a burst of claims cannot hold a probe up.
	upper, lower kubernetes.Interface

	mu     sync.Mutex
	probed time.Time
	outage error
}

// listen serves until stop is called.
func (st *status) listen(address string, upper, lower *rest.Config) (stop func(), err error) {
	if st.upper, err = kubernetes.NewForConfig(upper); err != nil {
		return nil, err
	}
	if st.lower, err = kubernetes.NewForConfig(lower); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", st.serveReadiness)
	mux.HandleFunc("GET /metrics", st.serveMetrics)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			klog.ErrorS(err, "Cannot serve health and metrics")
		}
	}()
	klog.InfoS("Serving health and metrics", "address", listener.Addr().String())
	return func() {
		_ = server.Close() // The process is about to end.
		<-done
	}, nil
}

// serveReadiness calls a replica without the lease ready if it could take over. Otherwise a rolling update would wait
// for it for ever.
func (st *status) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	switch s, outage := st.running.Load(), st.probe(); {
	case outage != nil:
		http.Error(w, outage.Error(), http.StatusServiceUnavailable)
	case s == nil:
		fmt.Fprintln(w, "ok: standing by")
	case !serving(s):
		http.Error(w, "waiting for the informers: see the log", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok: serving")
	}
}

// serveMetrics shows none unless this replica serves, since its zeros would say that nothing is lost.
func (st *status) serveMetrics(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	if s := st.running.Load(); s != nil && serving(s) {
		writeMetrics(w, s.Stats())
	}
}

func serving(s *syncer.Syncer) bool {
	select {
	case <-s.Ready():
		return true
	default:
		return false
	}
}

// probe reads from both clusters, so that credentials which have expired show too. The cause goes to the log alone,
// because the port asks for no credentials.
func (st *status) probe() error {
	st.mu.Lock()
	defer st.mu.Unlock()
	if time.Since(st.probed) < probeReuse {
		return st.outage
	}
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	read := func(which string, client kubernetes.Interface) error {
		if _, err := client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
			klog.InfoS("Not ready", "cluster", which, "reason", err)
			return fmt.Errorf("cannot read the %s cluster: see the log", which)
		}
		return nil
	}
	lower := make(chan error, 1)
	go func() { lower <- read("lower", st.lower) }()
	st.outage = errors.Join(read("upper", st.upper), <-lower)
	st.probed = time.Now()
	return st.outage
}
