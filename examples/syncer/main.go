// Command syncer serves an upper cluster's claims from a lower cluster. See --help, and docs/production.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/syncer"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	klog.Flush()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "syncer:", strings.TrimPrefix(err.Error(), "syncer: "))
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	c, err := parseFlags(args, out)
	if err != nil {
		return err
	}
	if c.showVersion {
		fmt.Fprintln(out, versionLine())
		return nil
	}
	upper, upperConfig, err := connect(c.upperKubeconfig, c.qps)
	if err != nil {
		return fmt.Errorf("--upper-kubeconfig: %w", err)
	}
	lower, lowerConfig, err := connect(c.lowerKubeconfig, c.qps)
	if err != nil {
		return fmt.Errorf("--lower-kubeconfig: %w", err)
	}
	s, err := syncer.New(upper, lower, c.options)
	if err != nil {
		return err
	}
	st := &status{}
	if !c.leaderElect {
		st.running.Store(s)
	}
	probed := c.listen != "" && !c.retire && !c.dropHolder && !c.dryRun
	if probed {
		stop, err := st.listen(c.listen, upperConfig, lowerConfig)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		defer stop()
	}
	if !c.dropHolder { // The upper cluster may be gone for good.
		if err := reach(ctx, "upper", upper); err != nil {
			return err
		}
	}
	if c.retire { // The lower cluster may be gone for good.
		results, err := s.Retire(ctx, syncer.RetireOptions{DryRun: c.dryRun, LowerClusterIsGone: c.lowerIsGone})
		return report(out, "let go of", c.dryRun, results, err)
	}
	// Where /readyz reports a lower outage, it is waited out. The syncer withdraws its capacity meanwhile.
	if !probed {
		if err := reach(ctx, "lower", lower); err != nil {
			return err
		}
	}
	if c.dropHolder {
		return dropHolder(ctx, out, s, c)
	}

	work := func(ctx context.Context) error {
		st.running.Store(s)
		if err := takeOver(ctx, out, s, c); err != nil || c.dryRun {
			return err
		}
		return serve(ctx, s, upper, lower, c.options, st)
	}
	if c.leaderElect && !c.dryRun {
		return whileLeading(ctx, upperConfig, c, work)
	}
	return work(ctx)
}

func connect(kubeconfig string, qps float64) (syncer.Cluster, *rest.Config, error) {
	config, err := loadConfig(kubeconfig, rest.InClusterConfig)
	if err != nil {
		return syncer.Cluster{}, nil, err
	}
	config.QPS, config.Burst = float32(qps), max(1, int(2*qps))
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return syncer.Cluster{}, nil, err
	}
	snapshots, err := dynamic.NewForConfig(config)
	return withNewInformers(syncer.Cluster{Client: client, Dynamic: snapshots}), config, err
}

// loadConfig never falls back to KUBECONFIG or ~/.kube/config, which could be any cluster.
func loadConfig(kubeconfig string, inCluster func() (*rest.Config, error)) (*rest.Config, error) {
	if kubeconfig == "" {
		config, err := inCluster()
		if errors.Is(err, rest.ErrNotInCluster) {
			return nil, errors.New("it is required outside a pod")
		}
		return config, err
	}
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}).Load()
	if err != nil {
		return nil, err
	}
	// client-go's own loader would take an empty file for the pod's cluster.
	config, err := clientcmd.NewDefaultClientConfig(*file, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("%s has no current context with a server", kubeconfig)
	}
	return config, err
}

func withNewInformers(c syncer.Cluster) syncer.Cluster {
	c.Informers = informers.NewSharedInformerFactoryWithOptions(c.Client, 0, informers.WithTransform(syncer.Transform))
	return c
}

// reach turns a wrong address or credential into an error at the start. Informers would retry for ever.
func reach(ctx context.Context, which string, cluster syncer.Cluster) error {
	err := cluster.Client.Discovery().RESTClient().Get().AbsPath("/api").Timeout(15 * time.Second).MaxRetries(0).Do(ctx).Error()
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("cannot reach the %s cluster: %w", which, err)
	}
	return nil
}
