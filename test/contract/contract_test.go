// Package contract holds the in-memory cluster to the behaviour of a real
// control plane, by running one table of cases on both.
package contract

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/test/harness"
)

// behaviour is one case. The cases share a cluster and run in parallel.
type behaviour struct {
	name  string
	check func(w *world)
}

// backend is all that the cases know of a cluster.
type backend struct {
	client  kubernetes.Interface
	dynamic dynamic.Interface
	// hasSnapshot reports whether the storage system has the data behind a handle.
	hasSnapshot func(handle string) bool
	// readDisk reports false once the volume's disk has been destroyed.
	readDisk  func(volume *corev1.PersistentVolume) (content string, exists bool)
	writeDisk func(volume *corev1.PersistentVolume, content string) error
	// snapshot backs up etcd.
	snapshot func() (restore func() error, err error)
	// lowersRequests is false before Kubernetes 1.32.
	lowersRequests bool
	// modifiesVolumes is false before Kubernetes 1.34.
	modifiesVolumes bool
}

func runContract(t *testing.T, b backend) {
	t.Run("a restore of etcd takes objects and versions back, and leaves disks", func(t *testing.T) { checkRestore(newWorld(t, b)) })
	for _, c := range slices.Concat(namespaceCases, writeCases, readCases, admissionCases, bindingCases, protectionCases, diskCases, snapshotCases) {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.check(newWorld(t, b))
		})
	}
}

func TestInMemoryCluster(t *testing.T) {
	cluster := fakecluster.New(fakecluster.Options{Provisioners: []string{harness.Driver}})
	done := make(chan error)
	go func(ctx context.Context) { done <- cluster.Run(ctx) }(t.Context())
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	runContract(t, backend{
		client:  cluster.Client("user"),
		dynamic: cluster.Client("user").Dynamic(),
		hasSnapshot: func(handle string) bool {
			found, made := cluster.Copy(handle)
			return made && !found.Destroyed
		},
		readDisk: func(volume *corev1.PersistentVolume) (string, bool) {
			disk, made := cluster.Disk(volume.Spec.CSI.VolumeHandle)
			return disk.Content, made && !disk.Destroyed
		},
		writeDisk: func(volume *corev1.PersistentVolume, content string) error {
			return cluster.WriteDisk(volume.Spec.CSI.VolumeHandle, content)
		},
		snapshot: func() (func() error, error) {
			snapshot := cluster.Snapshot()
			return func() error { cluster.Restore(snapshot); return nil }, nil
		},
		lowersRequests:  true,
		modifiesVolumes: true,
	})
}

func TestRealControlPlane(t *testing.T) {
	harness.Require(t)
	cluster, err := harness.Start(t.Context(), harness.Options{
		NoScheduler: true,
		// The stock binder notices some changes only at a resync.
		ControllerManagerArgs: []string{"--pvclaimbinder-sync-period=1s"},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Stop)
	provisioner, err := cluster.StartStorage(t.Context(), harness.StorageOptions{Snapshots: true})
	if err != nil {
		t.Fatal(err)
	}
	// csi-resizer waits for an attribute class to exist. The in-memory cluster has no such objects.
	if err := cluster.AddAttributesClass(t.Context(), "gold", harness.Driver); err != nil {
		t.Fatal(err)
	}
	file := func(volume *corev1.PersistentVolume) string { return filepath.Join(provisioner.Dir(volume), "content") }
	runContract(t, backend{
		client:  cluster.Client,
		dynamic: dynamic.NewForConfigOrDie(cluster.Config),
		hasSnapshot: func(handle string) bool {
			_, err := os.Stat(provisioner.Driver.Dir(handle))
			return err == nil
		},
		readDisk: func(volume *corev1.PersistentVolume) (string, bool) {
			content, _ := os.ReadFile(file(volume)) // A new disk has no file.
			_, err := os.Stat(provisioner.Dir(volume))
			return string(content), err == nil
		},
		writeDisk: func(volume *corev1.PersistentVolume, content string) error {
			return os.WriteFile(file(volume), []byte(content), 0o600)
		},
		snapshot: func() (func() error, error) {
			snapshot, err := cluster.SnapshotEtcd(t.Context())
			return func() error { return cluster.RestoreEtcd(t.Context(), snapshot) }, err
		},
		lowersRequests:  cluster.RecoversFromFailedResize(),
		modifiesVolumes: cluster.ServesAttributesClasses(),
	})
}
