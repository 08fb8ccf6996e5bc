package harness

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// Options says which control plane to start. The zero value is a whole one.
type Options struct {
	// Assets is the folder of binaries. The default is Assets().
	Assets string
	// NoControllerManager leaves out the binder, the garbage collector, namespace deletion and the other controllers.
	NoControllerManager bool
	// NoScheduler leaves out the scheduler.
	NoScheduler bool
	// Workloads adds the controllers of Deployments, Jobs and PodDisruptionBudgets.
	Workloads bool
	// NodeProxy lets the API server serve nodes/proxy for a real node.
	NodeProxy bool
	// ControllerManagerArgs are further flags, such as --pvclaimbinder-sync-period=1s.
	ControllerManagerArgs []string
	// CRDs are installed before Start returns.
	CRDs []*apiextensionsv1.CustomResourceDefinition
	// CRDPaths are files or folders with further CRDs.
	CRDPaths []string
}

// Cluster is a running control plane, with RBAC on. It has no nodes and no storage until a test adds them.
type Cluster struct {
	// Config is the administrator's, with no client-side rate limit. Copy it before changing it. Its content type is
	// unset, so that clients use protobuf for built-in types and JSON for custom ones.
	Config *rest.Config
	// Client is made from Config.
	Client kubernetes.Interface
	// Kubeconfig is the path of a file with Config's address and credentials.
	Kubeconfig string
	// Version is the API server's.
	Version *version.Version
	// KubeletClientCA is the path of the certificate by which a kubelet knows this API server.
	KubeletClientCA string

	options    Options
	assets     string // An absolute path.
	dir        string
	plane      envtest.ControlPlane
	serverLog  output
	components []*Process // The controller manager and the scheduler.
	restores   atomic.Int64

	mu       sync.Mutex
	stops    []func() // What Stop has yet to do, last first.
	programs []*program
}

// Start starts a control plane and returns once each of its parts is at work.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	c := &Cluster{}
	if err := c.start(ctx, options); err != nil {
		c.Stop()
		return nil, fmt.Errorf("harness: %w", err)
	}
	return c, nil
}

// Stop ends the control plane and all that was started on it, and removes its files. It does nothing the second
// time, or on a nil Cluster.
func (c *Cluster) Stop() {
	if c == nil {
		return
	}
	c.mu.Lock()
	stops := c.stops
	c.stops = nil
	c.mu.Unlock()
	for i := len(stops) - 1; i >= 0; i-- {
		stops[i]()
	}
}

func (c *Cluster) onStop(stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stops = append(c.stops, stop)
}

// RestartAPIServer kills the API server and starts another on the same address and etcd. It returns once that is
// ready. Every Config stays valid.
func (c *Cluster) RestartAPIServer() error {
	kill(c.plane.APIServer.Stop)
	if err := c.plane.APIServer.Start(); err != nil {
		return fmt.Errorf("harness: %w\n%s", err, c.serverLog.tail())
	}
	return c.awaitAPIServer(context.Background())
}

func (c *Cluster) start(ctx context.Context, options Options) error {
	assets := cmp.Or(options.Assets, Assets())
	err := checkAssets(assets)
	if err != nil {
		return err
	}
	if assets, err = filepath.Abs(assets); err != nil {
		return err
	}
	c.options, c.assets = options, assets
	if c.Version, err = binaryVersion(ctx, filepath.Join(assets, "kube-apiserver")); err != nil {
		return err
	}
	if c.dir, err = os.MkdirTemp("", "tandem-cluster-"); err != nil {
		return err
	}
	c.onStop(func() { _ = os.RemoveAll(c.dir) })

	// Another program may take a port between its being chosen and its being bound.
	for range 3 {
		if err = c.startAPIServer(assets); err == nil || ctx.Err() != nil {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("%w\n%s", err, c.serverLog.tail())
	}
	if err := c.connect(ctx); err != nil {
		return err
	}
	if len(options.CRDs)+len(options.CRDPaths) > 0 {
		crds := envtest.CRDInstallOptions{Paths: options.CRDPaths, ErrorIfPathMissing: true, MaxTime: Patience}
		for _, crd := range options.CRDs {
			crds.CRDs = append(crds.CRDs, crd.DeepCopy())
		}
		if _, err := envtest.InstallCRDs(c.Config, crds); err != nil {
			return err
		}
	}
	return c.startComponents(ctx)
}

func (c *Cluster) startAPIServer(assets string) error {
	dir, err := os.MkdirTemp(c.dir, "plane-")
	if err != nil {
		return err
	}
	// A short StopTimeout makes envtest kill. A graceful API server would wait a minute for its open watches.
	etcd := &envtest.Etcd{
		DataDir: filepath.Join(dir, "data"), StartTimeout: Patience, StopTimeout: time.Nanosecond,
		Out: &c.serverLog, Err: &c.serverLog,
	}
	server := &envtest.APIServer{
		CertDir: dir, StartTimeout: 2 * Patience, StopTimeout: time.Nanosecond,
		Out: &c.serverLog, Err: &c.serverLog,
	}
	if etcd.Path, err = tether(dir, filepath.Join(assets, "etcd")); err != nil {
		return err
	}
	if server.Path, err = tether(dir, filepath.Join(assets, "kube-apiserver")); err != nil {
		return err
	}
	args := server.Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	key := filepath.Join(dir, "kubelet-client.key")
	c.KubeletClientCA = filepath.Join(dir, "kubelet-client.crt")
	if err := writeKubeletClientCertificate(c.KubeletClientCA, key); err != nil {
		return err
	}
	args.Set("kubelet-client-certificate", c.KubeletClientCA).Set("kubelet-client-key", key)
	if c.options.NodeProxy {
		egress, err := c.startTunnel(dir)
		if err != nil {
			return err
		}
		args.Set("egress-selector-config-file", egress)
	}
	if api := c.attributesClassVersion(); api != "v1" {
		args.Set("feature-gates", attributesClassGate).Set("runtime-config", "storage.k8s.io/"+api+"=true")
	}
	c.plane = envtest.ControlPlane{Etcd: etcd, APIServer: server}
	c.onStop(func() {
		kill(server.Stop)
		kill(etcd.Stop)
	})
	return c.plane.Start()
}

func (c *Cluster) connect(ctx context.Context) error {
	admin, err := c.plane.AddUser(envtest.User{Name: "admin", Groups: []string{"system:masters"}}, &rest.Config{QPS: -1})
	if err != nil {
		return err
	}
	c.Config = admin.Config()
	c.Config.Host = strings.TrimSuffix(c.Config.Host, "/")
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	if c.Kubeconfig, err = c.WriteKubeconfig(c.Config); err != nil {
		return err
	}
	return c.awaitAPIServer(ctx)
}

func (c *Cluster) awaitAPIServer(ctx context.Context) error {
	return Poll(ctx, "the API server", func() error {
		for _, name := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem} {
			if _, err := c.Client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		return c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

// kill repeats an envtest Stop, which does not wait after SIGKILL and reports an error until the process is gone.
func kill(stop func() error) {
	_ = Poll(context.Background(), "a killed process to end", stop)
}

func binaryVersion(ctx context.Context, binary string) (*version.Version, error) {
	out, err := exec.CommandContext(ctx, binary, "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("%s --version: %w", binary, err)
	}
	return version.ParseGeneric(strings.TrimPrefix(strings.TrimSpace(string(out)), "Kubernetes "))
}

const attributesClassGate = "VolumeAttributesClass=true"

// attributesClassVersion returns the version of storage.k8s.io that has VolumeAttributesClass. Before v1 it is off by
// default.
func (c *Cluster) attributesClassVersion() string {
	switch minor := c.Version.Minor(); {
	case minor >= 34:
		return "v1"
	case minor >= 31:
		return "v1beta1"
	default:
		return "v1alpha1"
	}
}
