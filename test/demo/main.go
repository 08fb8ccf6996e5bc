// Demo runs examples/provider between an upper control plane and two lower ones on loopback, until it is interrupted.
// Start it with make demo.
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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tandem/tandem/test/harness"
)

type demo struct {
	root, provider, kubectl string
	upper, east, west       cluster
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
	d.east.Stop()
	d.west.Stop()
	interrupted := ctx.Err() != nil
	stop()
	if !interrupted {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
	fmt.Println("\nThe clusters and their disks are removed.")
}

// run returns why the demo has ended.
func (d *demo) run(ctx context.Context) (err error) {
	if d.provider == "" {
		return errors.New("--provider is required: run make demo, which builds it")
	}
	if d.root, err = filepath.Abs(d.root); err != nil {
		return err
	}
	fmt.Println("Starting three control planes on loopback.")
	var all sync.WaitGroup
	var errs [3]error
	all.Go(func() { errs[0] = d.upper.startUpper(ctx, d.root) })
	all.Go(func() { errs[1] = d.east.startLower(ctx, d.root) })
	all.Go(func() { errs[2] = d.west.startLower(ctx, d.root) })
	all.Wait()
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	for node, lower := range map[string]cluster{"east": d.east, "west": d.west} {
		provider, err := harness.StartProcess(d.provider,
			"--upper-kubeconfig", d.upper.providerKubeconfig, "--lower-kubeconfig", lower.providerKubeconfig,
			"--node", node, "--class", "tandem="+lowerClass, "--snapshot-class", "tandem="+lowerClass,
			"--publish-capacity", "--placeholder-image", harness.ShellImage,
			"--kubelet-address", "127.0.0.1:0", "--client-ca-file", d.upper.KubeletClientCA)
		if err != nil {
			return err
		}
		defer provider.Kill()
		go func() {
			<-provider.Done()
			cancel(fmt.Errorf("the provider of %s has ended:\n%s", node, provider.Output()))
		}()
		if err := harness.Poll(ctx, "the virtual node "+node, func() error { return d.admitNode(ctx, node) }); err != nil {
			return err
		}
	}
	if err := d.upper.Apply(ctx, filepath.Join(d.root, "deploy/upper-capacity-on.yaml")); err != nil {
		return err
	}
	fmt.Print(d.guide())
	<-ctx.Done()
	return context.Cause(ctx)
}

// admitNode lifts a virtual node's taints once it is Ready, so that any pod a newcomer tries will land on it.
func (d *demo) admitNode(ctx context.Context, name string) error {
	node, err := d.upper.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
			return d.upper.Untaint(ctx, name)
		}
	}
	return errors.New("it is not Ready")
}
