// Provider is a virtual kubelet that runs its pods in a lower cluster, and leaves their storage to the syncer.
package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/virtual-kubelet/virtual-kubelet/log"
	"github.com/virtual-kubelet/virtual-kubelet/log/klogv2"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/syncer"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	s, err := parseFlags()
	if err == nil {
		err = keepRunning(log.WithLogger(ctx, klogv2.New(nil)), s)
	}
	stopped := ctx.Err() != nil
	stop()
	klog.Flush()
	if err != nil && !stopped {
		fmt.Fprintln(os.Stderr, "provider:", err)
		os.Exit(1)
	}
}

// keepRunning makes everything anew when a cluster has been restored or replaced, as every informer is then blind.
func keepRunning(ctx context.Context, s settings) error {
	for {
		err := run(ctx, s)
		if !errors.Is(err, syncer.ErrStartAfresh) {
			return err
		}
		klog.FromContext(ctx).Error(err, "Starting afresh")
	}
}

func run(ctx context.Context, s settings) error {
	upper, _, err := connect(ctx, s.upperKubeconfig)
	if err != nil {
		return fmt.Errorf("upper cluster: %w", err)
	}
	lower, lowerConfig, err := connect(ctx, s.lowerKubeconfig)
	if err != nil {
		return fmt.Errorf("lower cluster: %w", err)
	}
	storage, err := syncer.New(upper, lower, syncer.Options{
		Owner:                    s.node,
		Nodes:                    []string{s.node},
		Classes:                  s.classes,
		SnapshotClasses:          s.snapshotClasses,
		MapNamespace:             s.mapNamespace,
		DisableNamespaceCreation: s.lowerNamespace != "",
		Capacity:                 s.capacityOptions(),
		Placeholder:              s.placeholderOptions(),
	})
	if err != nil {
		return err
	}
	pods, err := newProvider(s, upper, lower.Client, storage)
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	description := s.newNode()
	if s.kubeletAddress.IsValid() {
		handler, err := pods.withUpperAuth(pods.withUsage(lower.Informers, kubeletAPI{pods, lowerConfig}.handler()))
		if err != nil {
			return err
		}
		listener, err := s.openKubeletPort(description)
		if err != nil {
			return err
		}
		group.Go(func() error { return serve(ctx, listener, handler) })
	}
	health := newHealth(s, storage, description)
	node, err := newNodeController(upper.Client, health)
	if err != nil {
		return err
	}
	if s.listen != "" {
		listener, err := net.Listen("tcp", s.listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		klog.FromContext(ctx).Info("Serving health and metrics", "address", listener.Addr().String())
		group.Go(func() error { return serve(ctx, listener, newHandler(node.Ready(), pods)) })
	}
	upper.Informers.Start(ctx.Done())
	lower.Informers.Start(ctx.Done())
	group.Go(func() error { return storage.Run(ctx) })
	// The node appears only once its storage is served and its pods can be run.
	group.Go(func() error { return after(ctx, storage.Ready(), pods.run) })
	group.Go(func() error { return after(ctx, pods.ready, node.Run) })
	group.Go(func() error { return after(ctx, storage.Ready(), health.run) })
	return group.Wait()
}

func after(ctx context.Context, ready <-chan struct{}, run func(context.Context) error) error {
	select {
	case <-ready:
		return run(ctx)
	case <-ctx.Done():
		return nil
	}
}

// connect uses the pod's own service account if kubeconfig is empty.
func connect(ctx context.Context, kubeconfig string) (syncer.Cluster, *rest.Config, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return syncer.Cluster{}, nil, err
	}
	config.QPS, config.Burst = 50, 100
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return syncer.Cluster{}, nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, 30*time.Second, errors.New("no answer in 30 seconds"))
	defer cancel()
	if _, err := client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return syncer.Cluster{}, nil, err
	}
	factory := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(syncer.Transform))
	snapshots, err := dynamic.NewForConfig(config)
	return syncer.Cluster{Client: client, Informers: factory, Dynamic: snapshots}, config, err
}
