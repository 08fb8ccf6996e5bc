// Command operator is a controller-runtime operator that uses assumecache, versioncache and finalizer on the manager's
// own informers. A QuotaClaim makes a ResourceQuota, which cannot go while a QuotaBinding refers to it.
package main

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd paths=./api/... output:crd:dir=deploy/crds

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	quotav1 "github.com/tandem/tandem/examples/operator/api/v1"
)

// noMetrics is the address for which controller-runtime opens no port. For an empty one it listens on 8080.
const noMetrics = "0"

func main() {
	metrics := flag.String("metrics-address", "", "the `address` for /metrics; without it, no port is opened")
	flag.Parse()
	if flag.NArg() > 0 { // Flags after it would go unread, and a --kubeconfig among them leave the default cluster in use.
		fmt.Fprintf(os.Stderr, "operator: unexpected argument %q\n", flag.Arg(0))
		os.Exit(2)
	}
	log.SetLogger(klog.Background())

	cluster, err := config.GetConfig()
	if err == nil {
		err = run(signals.SetupSignalHandler(), cluster, manager.Options{Metrics: server.Options{BindAddress: *metrics}})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "operator:", err)
		os.Exit(1)
	}
}

// run runs the operator until ctx ends.
func run(ctx context.Context, cluster *rest.Config, options manager.Options) error {
	mgr, err := newManager(cluster, options)
	if err != nil {
		return err
	}
	claims, err := newKind(ctx, mgr, &quotav1.QuotaClaim{})
	if err != nil {
		return err
	}
	defer claims.close()
	quotas, err := newKind(ctx, mgr, &corev1.ResourceQuota{})
	if err != nil {
		return err
	}
	defer quotas.close()

	if err := addReconciler(mgr, claims, quotas); err != nil {
		return err
	}
	if err := addGuard(ctx, mgr, claims); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newManager(cluster *rest.Config, options manager.Options) (manager.Manager, error) {
	if options.Metrics.BindAddress == "" {
		options.Metrics.BindAddress = noMetrics
	}
	options.Scheme = runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(options.Scheme), quotav1.AddToScheme(options.Scheme)); err != nil {
		return nil, err
	}
	return manager.New(cluster, options)
}
