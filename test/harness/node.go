package harness

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

//go:embed nodefiles
var nodeFiles embed.FS

// Node is a real kubelet with containerd and runc, in namespaces of their own. Its pods run, and answer logs and exec.
// They have no network, no resource limits and no block devices, and get only the images that were added.
type Node struct {
	// Name is the node's name.
	Name string

	cluster   *Cluster
	dir       string // The node's /run.
	sandbox   *sandbox
	processes []*Process
}

// CheckNode says why this machine cannot run a Node, or returns nil.
func CheckNode() error { return checkNode() }

// RequireNode skips a test on a machine that cannot run a Node. Under CI=true it fails the test.
func RequireNode(t testing.TB) {
	t.Helper()
	SkipFor(t, CheckNode())
}

var checkNode = sync.OnceValue(func() error {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return errors.New("a real node needs Linux, and root to make its namespaces")
	}
	if _, err := os.Stat(filepath.Join(nodeTools(), ".complete")); err != nil {
		return errors.New("a real node needs Debian's containerd and runc in .tools: run hack/install-node.sh")
	}
	for _, name := range []string{"kubelet", "kubectl"} {
		if _, err := exec.LookPath(filepath.Join(LowerAssets(), name)); err != nil {
			return fmt.Errorf("a real node needs %s beside the other Kubernetes binaries: %w", name, err)
		}
	}
	dir, err := os.MkdirTemp("", "tandem-node-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := writeNodeFiles(dir); err != nil {
		return err
	}
	s, err := startSandbox(dir, LowerAssets(), "probe")
	if err != nil {
		return fmt.Errorf("this machine does not allow a real node: %w", err)
	}
	s.stop()
	return nil
})

// Tools returns the folder of something that hack/install-node.sh installs.
func Tools(name string) string {
	_, source, _, _ := runtime.Caller(0)
	return filepath.Join(source, "../../../.tools", name)
}

func nodeTools() string { return Tools("node") }

// StartNode adds a real node, which has ShellImage, and returns once it is Ready and untainted. It runs until the
// cluster stops. For disks, pass it to StartStorage.
func (c *Cluster) StartNode(ctx context.Context, name string) (*Node, error) {
	n := &Node{Name: name, cluster: c}
	if err := n.start(ctx); err != nil {
		return nil, fmt.Errorf("harness: node %s: %w\n%s", name, err, n.Log())
	}
	return n, nil
}

// Run runs one of the machine's programs as the node's root, and returns its standard output.
func (n *Node) Run(ctx context.Context, command ...string) (string, error) {
	return outputOf(n.sandbox.command(ctx, command...))
}

// Path returns the path by which this process can read a file of the node.
func (n *Node) Path(path string) string { return filepath.Join(n.sandbox.proc("root"), path) }

// Log returns the last lines of containerd and of the kubelet.
func (n *Node) Log() (log string) {
	for _, process := range n.processes {
		log += process.output.tail()
	}
	return log
}

func (n *Node) start(ctx context.Context) (err error) {
	c := n.cluster
	if err := CheckNode(); err != nil {
		return err
	}
	if n.dir, err = os.MkdirTemp(c.dir, "node-"); err != nil {
		return err
	}
	err = errors.Join(
		writeNodeFiles(n.dir),
		copyFile(c.Kubeconfig, filepath.Join(n.dir, "kubeconfig")),
		copyFile(c.KubeletClientCA, filepath.Join(n.dir, "client-ca.crt")))
	if err != nil {
		return err
	}
	if n.sandbox, err = startSandbox(n.dir, c.assets, n.Name); err != nil {
		return err
	}
	c.onStop(n.sandbox.stop)
	port, err := n.connectPorts()
	if err != nil {
		return err
	}
	if err := n.launch("containerd", "--config=/run/containerd.toml"); err != nil {
		return err
	}
	if err := n.addBaseImages(ctx); err != nil {
		return err
	}
	// A kubelet refuses to give itself a loopback address. With this flag it leaves its address to others.
	err = n.launch("kubelet", "--cloud-provider=external",
		"--config=/run/kubelet.yaml", "--kubeconfig=/run/kubeconfig", "--port="+strconv.Itoa(port))
	if err != nil {
		return err
	}
	return n.admit(ctx)
}

// launch starts a program that ends with the sandbox.
func (n *Node) launch(command ...string) error {
	process, err := StartProcess("nsenter", n.sandbox.nsenter(command...)...)
	if err == nil {
		n.processes = append(n.processes, process)
	}
	return err
}

// admit does what a cloud provider and the node lifecycle controller would.
func (n *Node) admit(ctx context.Context) error {
	address := `{"status":{"addresses":[{"type":"InternalIP","address":"` + n.cluster.nodeAddress() + `"}]}}`
	nodes := n.cluster.Client.CoreV1().Nodes()
	return Poll(ctx, "the kubelet", func() error {
		node, err := nodes.Get(ctx, n.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		ready := func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}
		if !slices.ContainsFunc(node.Status.Conditions, ready) {
			return fmt.Errorf("its conditions are %v", node.Status.Conditions)
		}
		if _, err := nodes.Patch(ctx, n.Name, types.MergePatchType, []byte(address), metav1.PatchOptions{}, "status"); err != nil {
			return err
		}
		return n.cluster.Untaint(ctx, n.Name)
	})
}

func writeNodeFiles(dir string) error {
	files, err := fs.Sub(nodeFiles, "nodefiles")
	if err != nil {
		return err
	}
	errs := []error{os.CopyFS(dir, files), os.Chmod(filepath.Join(dir, "cni", "loopback"), 0o755), os.Chmod(dir, 0o755)}
	for _, name := range []string{"tools", "assets", "registry"} {
		errs = append(errs, os.Mkdir(filepath.Join(dir, name), 0o755))
	}
	return errors.Join(errs...)
}

func copyFile(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, data, 0o600)
}
