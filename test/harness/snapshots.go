package harness

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/tandem/tandem/test/internal/stock"
)

// SnapshotAPI is the group and version of VolumeSnapshots, their contents and their classes.
var SnapshotAPI = schema.GroupVersion{Group: "snapshot.storage.k8s.io", Version: "v1"}

// StartSnapshotController installs the snapshot CRDs and starts the stock snapshot-controller, which runs until the
// cluster stops. That is all that a cluster without a driver has. A later call does nothing.
func (c *Cluster) StartSnapshotController(ctx context.Context) error {
	return c.startSnapshotController(ctx)
}

func (c *Cluster) startSnapshotController(ctx context.Context, flags ...string) error {
	spec := snapshotController()
	spec.args = flags
	if slices.ContainsFunc(c.allPrograms(), func(p *program) bool { return p.name == spec.name }) {
		return nil
	}
	dir, err := stock.SnapshotCRDs(ctx)
	if err != nil {
		return err
	}
	if _, err := envtest.InstallCRDs(c.Config, envtest.CRDInstallOptions{Paths: []string{dir}, ErrorIfPathMissing: true, MaxTime: Patience}); err != nil {
		return err
	}
	_, err = c.startProgram(ctx, spec)
	return err
}

func (c *Cluster) snapshotClassOf(ctx context.Context, namespace, name string) (string, error) {
	client, err := dynamic.NewForConfig(c.Config)
	if err != nil {
		return "", err
	}
	snapshot, err := client.Resource(SnapshotAPI.WithResource("volumesnapshots")).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	class, _, err := unstructured.NestedString(snapshot.Object, "spec", "volumeSnapshotClassName")
	return class, err
}
