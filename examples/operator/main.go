// Command operator is a controller-runtime operator on Tandem's adapter. A QuotaClaim makes a ResourceQuota, which
// cannot go while a QuotaBinding refers to it.
package main

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd paths=./api/... output:crd:dir=deploy/crds

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/tandem/tandem/adapters/controllerruntime"
	"github.com/tandem/tandem/adapters/controllerruntime/metrics"
	quotav1 "github.com/tandem/tandem/examples/operator/api/v1"
)

// noMetrics is the address for which controller-runtime opens no port. For an empty one it listens on 8080.
const noMetrics = "0"

func main() {
	address := flag.String("metrics-address", "", "the `address` for /metrics; without it, no port is opened")
	flag.Parse()
	if flag.NArg() > 0 { // Flags after it would go unread, and a --kubeconfig among them leave the default cluster in use.
		fmt.Fprintf(os.Stderr, "operator: unexpected argument %q\n", flag.Arg(0))
		os.Exit(2)
	}
	log.SetLogger(klog.Background())

	cluster, err := config.GetConfig()
	if err == nil {
		err = run(signals.SetupSignalHandler(), cluster, manager.Options{Metrics: server.Options{BindAddress: *address}}, ctrlmetrics.Registry)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "operator:", err)
		os.Exit(1)
	}
}

// run runs the operator until ctx ends.
func run(ctx context.Context, cluster *rest.Config, options manager.Options, registry prometheus.Registerer) error {
	options, err := withDefaults(options)
	if err != nil {
		return err
	}
	mgr, err := controllerruntime.NewManager(cluster, options)
	if err != nil {
		return err
	}
	var own controllerruntime.OwnWrites
	if err := errors.Join(
		watches(mgr).WithEventFilter(own.Skip()).Complete(own.Track(&reconciler{mgr.GetClient()})),
		addGuard(ctx, mgr, registry),
		registry.Register(metrics.VersionCache(own.Stats, nil)),
		registry.Register(metrics.AssumeCache(controllerruntime.CacheStats(mgr), nil)),
	); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func withDefaults(options manager.Options) (manager.Options, error) {
	if options.Metrics.BindAddress == "" {
		options.Metrics.BindAddress = noMetrics
	}
	options.Scheme = runtime.NewScheme()
	return options, errors.Join(corev1.AddToScheme(options.Scheme), quotav1.AddToScheme(options.Scheme))
}
