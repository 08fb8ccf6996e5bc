// Demo runs examples/provider between two control planes on loopback, until it is interrupted. Start it with make demo.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tandem/tandem/test/harness"
)

const (
	virtualNode = "virtual"
	lowerNode   = "worker"
	lowerClass  = "disks"
)

type demo struct {
	root, provider, kubectl string
	upper, lower            cluster
}

type cluster struct {
	*harness.Cluster
	providerKubeconfig string
}

func main() {
	var d demo
	flag.StringVar(&d.root, "root", ".", "the repository's `folder`")
	flag.StringVar(&d.provider, "provider", "", "the `binary` built from examples/provider")
	flag.StringVar(&d.kubectl, "kubectl", "kubectl", "the kubectl `binary` to name in the lines to try")
	flag.Parse()
	// The harness's libraries would log over the lines to try.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	ctrllog.SetLogger(klog.Background())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := d.run(ctx)
	d.upper.Stop()
	d.lower.Stop()
	interrupted := ctx.Err() != nil
	stop()
	if !interrupted {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
	fmt.Println("\nBoth clusters and their disks are removed.")
}

// run returns why the demo has ended.
func (d *demo) run(ctx context.Context) (err error) {
	if d.provider == "" {
		return errors.New("--provider is required: run make demo, which builds it")
	}
	if d.root, err = filepath.Abs(d.root); err != nil {
		return err
	}
	fmt.Println("Starting two control planes on loopback.")
	var both sync.WaitGroup
	var upperErr, lowerErr error
	both.Go(func() { upperErr = d.upper.start(ctx, d.root, "upper.yaml") })
	both.Go(func() { lowerErr = d.lower.start(ctx, d.root, "lower.yaml") })
	both.Wait()
	if err := errors.Join(upperErr, lowerErr); err != nil {
		return err
	}
	if err := d.equipLower(ctx); err != nil {
		return err
	}

	provider, err := harness.StartProcess(d.provider,
		"--upper-kubeconfig", d.upper.providerKubeconfig, "--lower-kubeconfig", d.lower.providerKubeconfig,
		"--node", virtualNode, "--class", "tandem="+lowerClass)
	if err != nil {
		return err
	}
	defer provider.Kill()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		<-provider.Done()
		cancel()
	}()
	if err = harness.Poll(ctx, "the virtual node", func() error { return d.admitNode(ctx) }); err == nil {
		fmt.Print(d.guide())
		<-ctx.Done()
		err = errors.New("the provider has ended")
	}
	return fmt.Errorf("%w\n%s", err, provider.Output())
}

// start starts a control plane with the syncer's and the provider's manifests of the given name.
func (c *cluster) start(ctx context.Context, root, manifest string) (err error) {
	if c.Cluster, err = harness.Start(ctx, harness.Options{}); err != nil {
		return err
	}
	if err := c.Apply(ctx, filepath.Join(root, "deploy", manifest), filepath.Join(root, "examples/provider/deploy", manifest)); err != nil {
		return err
	}
	_, c.providerKubeconfig, err = c.ServiceAccount(ctx, "tandem", "syncer")
	return err
}

func (d *demo) equipLower(ctx context.Context) error {
	if _, err := d.lower.StartProvisioner(ctx); err != nil {
		return err
	}
	if _, err := d.lower.StartKubelet(ctx, lowerNode); err != nil {
		return err
	}
	_, err := d.lower.Client.StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: lowerClass}, Provisioner: harness.Driver,
		VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer), AllowVolumeExpansion: ptr.To(true),
	}, metav1.CreateOptions{})
	return errors.Join(err, d.lower.AddNode(ctx, lowerNode, nil))
}

// admitNode lifts the virtual node's taints once it is Ready, so that any pod a newcomer tries will land on it.
func (d *demo) admitNode(ctx context.Context) error {
	node, err := d.upper.Client.CoreV1().Nodes().Get(ctx, virtualNode, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
			return d.upper.Untaint(ctx, virtualNode)
		}
	}
	return errors.New("it is not Ready")
}
