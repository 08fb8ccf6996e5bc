package harness

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Snapshot is a backup of a cluster's etcd. It lasts until that cluster stops.
type Snapshot struct{ file string }

// SnapshotEtcd backs up the running cluster with etcdctl, which must be beside the other binaries.
func (c *Cluster) SnapshotEtcd(ctx context.Context) (Snapshot, error) {
	dir, err := os.MkdirTemp(c.dir, "snapshot-")
	if err != nil {
		return Snapshot{}, err
	}
	snapshot := Snapshot{file: filepath.Join(dir, "etcd.db")}
	return snapshot, c.runTool(ctx, "etcdctl", "--endpoints", c.plane.Etcd.URL.Host, "snapshot", "save", snapshot.file)
}

// RestoreEtcd takes the whole cluster back to a snapshot, so the test must have the cluster to itself. It stops the
// control plane, restores, and returns once each part is at work again. Every Config stays valid.
//
// With another cluster's snapshot, this one becomes a copy of that, and accepts none of the accounts' earlier tokens.
//
// The restore is a plain one: resource versions go back too, and a running informer resumes at a version in the future
// and sees nothing more. The harness's own informers list again, and the CSI programs restart. Disks stay as they are.
func (c *Cluster) RestoreEtcd(ctx context.Context, snapshot Snapshot) error {
	for _, component := range c.components {
		component.Kill()
	}
	for _, program := range c.allPrograms() {
		program.kill()
	}
	kill(c.plane.APIServer.Stop)
	kill(c.plane.Etcd.Stop)
	c.restores.Add(1)

	tool := "etcdutl" // It took restoring over from etcdctl in 3.5.
	if _, err := os.Stat(filepath.Join(c.assets, tool)); err != nil {
		tool = "etcdctl"
	}
	if err := os.RemoveAll(c.plane.Etcd.DataDir); err != nil {
		return err
	}
	if err := c.runTool(ctx, tool, "snapshot", "restore", snapshot.file, "--data-dir", c.plane.Etcd.DataDir); err != nil {
		return err
	}
	if err := c.plane.Etcd.Start(); err != nil {
		return fmt.Errorf("harness: %w\n%s", err, c.serverLog.tail())
	}
	if err := c.RestartAPIServer(); err != nil {
		return err
	}
	for _, program := range c.allPrograms() {
		if err := program.launch(ctx); err != nil {
			return err
		}
	}
	return c.startComponents(ctx)
}

func (c *Cluster) runTool(ctx context.Context, name string, args ...string) error {
	if output, err := exec.CommandContext(ctx, filepath.Join(c.assets, name), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("harness: %s %v: %w\n%s", name, args, err, output)
	}
	return nil
}

// relistingClient returns a client whose informers list again after RestoreEtcd. It serves one informer for each kind.
func (c *Cluster) relistingClient() (kubernetes.Interface, error) {
	config := rest.CopyConfig(c.Config)
	transport := &relistingTransport{cluster: c}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		transport.next = next
		return transport
	})
	return kubernetes.NewForConfig(config)
}

// relistingTransport answers 410 Gone to a watch that would resume from a list made before a restore.
type relistingTransport struct {
	cluster *Cluster
	next    http.RoundTripper
	listed  sync.Map // From a resource to the cluster's count of restores at its last list.
}

func (t *relistingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	request, restores := describe(req), t.cluster.restores.Load()
	lists := request.Verb == "list" || request.watchList
	if listed, _ := t.listed.Load(request.Resource); request.Verb == "watch" && !lists && listed != restores {
		return &http.Response{StatusCode: http.StatusGone, Header: http.Header{}, Body: http.NoBody, Request: req}, nil
	}
	if lists {
		// A relist asks for data as new as the informer's last version, which may now be in the future.
		req = req.Clone(req.Context())
		query := req.URL.Query()
		query.Del("resourceVersion")
		req.URL.RawQuery = query.Encode()
	}
	response, err := t.next.RoundTrip(req)
	if lists && err == nil && response.StatusCode == http.StatusOK {
		t.listed.Store(request.Resource, restores)
	}
	return response, err
}
