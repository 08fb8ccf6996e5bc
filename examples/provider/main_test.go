package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/test/harness"
)

// The tests run the built binary under the shipped RBAC, between two control planes with stock schedulers. The lower
// cluster has no kubelet: the harness plays that part for pod status, no container runs, and the tests write to the
// disks themselves. The tests with real containers are in the repository's test/node.
var (
	upper, lower                     *harness.Cluster
	upperKubeconfig, lowerKubeconfig string
	provisioner                      *harness.Provisioner
)

const (
	virtualNode = "edge-7" // The manifests name no node.
	lowerNode   = "worker"
)

func TestMain(m *testing.M) {
	harness.Main(m, func(ctx context.Context) (func(), error) {
		var both errgroup.Group
		both.Go(func() (err error) {
			upper, upperKubeconfig, err = startCluster(ctx, harness.UpperAssets(), "upper.yaml")
			return err
		})
		both.Go(func() (err error) {
			lower, lowerKubeconfig, err = startCluster(ctx, harness.LowerAssets(), "lower.yaml")
			if err != nil {
				return err
			}
			return equipLower(ctx)
		})
		err := both.Wait()
		return func() { upper.Stop(); lower.Stop() }, err
	})
}

func startCluster(ctx context.Context, assets, manifest string) (c *harness.Cluster, kubeconfig string, err error) {
	if c, err = harness.Start(ctx, harness.Options{Assets: assets}); err != nil {
		return nil, "", err
	}
	if err = c.Apply(ctx, "../../deploy/"+manifest, "deploy/"+manifest); err == nil {
		_, kubeconfig, err = c.ServiceAccount(ctx, "tandem", "syncer")
	}
	return c, kubeconfig, err
}

func equipLower(ctx context.Context) (err error) {
	if provisioner, err = lower.StartProvisioner(ctx); err != nil {
		return err
	}
	if _, err = lower.StartKubelet(ctx, lowerNode); err != nil {
		return err
	}
	_, err = lower.Client.StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "disks"}, Provisioner: harness.Driver,
		VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer), AllowVolumeExpansion: ptr.To(true),
	}, metav1.CreateOptions{})
	return errors.Join(err, lower.AddNode(ctx, lowerNode, map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: "s390x"}))
}

// running is a provider's process.
type running struct {
	*harness.Process
	url string
	// excused is how much of its output is not searched for denials.
	excused *int
}

var (
	addressLine = regexp.MustCompile(`"Serving health and metrics" address="(.+)"`)
	deniedLine  = regexp.MustCompile(`.*is forbidden: User.*`)
)

// startProvider returns once the provider is ready. A request that RBAC denies it fails the test.
func startProvider(t *testing.T, args ...string) running {
	t.Helper()
	if !slices.Contains(args, "--class") {
		args = append(args, "--class", "tandem=disks")
	}
	p := running{excused: new(0), Process: harness.Run(t, harness.Build(t, "."), append([]string{
		"--upper-kubeconfig", upperKubeconfig, "--lower-kubeconfig", lowerKubeconfig,
		"--node", virtualNode, "--listen", "127.0.0.1:0",
	}, args...)...)}
	t.Cleanup(func() {
		if line := deniedLine.FindString(p.Output()[*p.excused:]); line != "" {
			t.Errorf("the manifests lack a permission: %s", line)
		}
	})
	harness.Eventually(t, "the provider to be ready", func() error {
		match := addressLine.FindStringSubmatch(p.Output())
		if match == nil {
			return errors.New("it has logged no address")
		}
		p.url = "http://" + match[1]
		_, err := p.get("/readyz")
		return err
	})

	// The node lifecycle controller, which does not run here, would do this for a node that is Ready.
	nodes := upper.Client.CoreV1().Nodes()
	harness.Eventually(t, "the node to be Ready", func() error {
		node := need(nodes.Get(t.Context(), virtualNode, metav1.GetOptions{}))(t)
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
				node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady })
				_, err := nodes.Update(t.Context(), node, metav1.UpdateOptions{})
				return err
			}
		}
		return fmt.Errorf("its conditions are %v", node.Status.Conditions)
	})
	return p
}

func (p running) get(path string) (string, error) {
	response, err := http.Get(p.url + path)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}

func (p running) metric(name string) (float64, error) {
	text, err := p.get("/metrics")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, name+" "); ok {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, fmt.Errorf("no metric %s in:\n%s", name, text)
}

func (p running) stop(t *testing.T) {
	t.Helper()
	check(t, p.Signal(syscall.SIGTERM))
	check(t, p.Wait(t.Context()))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// need is for calls that fail only if the test itself is broken: need(call())(t).
func need[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func TestBadStartGetsOneLineReason(t *testing.T) {
	good := []string{"--upper-kubeconfig", upperKubeconfig, "--lower-kubeconfig", lowerKubeconfig, "--node", virtualNode, "--class", "tandem=disks"}
	proxy := lower.Proxy(t)
	unreachable := proxy.Kubeconfig(lower.Config)
	proxy.Cut()
	for reason, args := range map[string][]string{
		"two different clusters":  nil,
		"--node is required":      good[:4],
		"--class is required":     good[:6],
		"not a valid namespace":   append(good, "--lower-namespace", "No/Good"),
		"not an architecture":     append(good, "--arch", ""),
		"--listen: ":              append(good, "--listen", "no-port"),
		"need each other":         append(good, "--kubelet-address", "127.0.0.1:0"),
		"can reach":               append(good, "--kubelet-address", "0.0.0.0:10250"),
		"--client-ca-file: ":      append(good, "--kubelet-address", "127.0.0.1:0", "--client-ca-file", "README.md"),
		"provider: lower cluster": append(good, "--lower-kubeconfig", unreachable),
	} {
		t.Run(reason, func(t *testing.T) {
			p := harness.Run(t, harness.Build(t, "."), args...)
			if err := p.Wait(t.Context()); err == nil || !strings.Contains(p.Output(), reason) || strings.Count(p.Output(), "\n") != 1 {
				t.Errorf("it ended with %v, want a failure and one line with the reason", err)
			}
		})
	}
}
