// Command quickstart runs the real syncer between two in-memory clusters, and tells what it sees happen to a claim.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

const lowerDriver = "disks.example.com"

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer) error {
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()

	upper := fakecluster.New(fakecluster.Options{Name: "upper"})
	lower := fakecluster.New(fakecluster.Options{Name: "lower", Provisioners: []string{lowerDriver}})
	up, err := start(ctx, &background, upper, "edge", syncer.StandInDriver)
	if err != nil {
		return err
	}
	down, err := start(ctx, &background, lower, "ssd", lowerDriver)
	if err != nil {
		return err
	}

	// This much is what a host does with real clusters too.
	s, err := syncer.New(up, down, syncer.Options{
		Owner:   "edge-1",
		Nodes:   []string{"virtual-edge-1"},
		Classes: map[string]string{"edge": "ssd"},
	})
	if err != nil {
		return err
	}
	up.Informers.Start(ctx.Done())
	down.Informers.Start(ctx.Done())
	stopped := make(chan error, 1)
	go func() { stopped <- s.Run(ctx) }()

	err = (&story{out: out, upper: upper, lower: lower, user: upper.Client("user").CoreV1(), syncer: s}).tell(ctx)
	cancel()
	if runErr := <-stopped; err == nil {
		err = runErr
	}
	return err
}

// start runs a cluster's controllers, and gives it one storage class.
func start(ctx context.Context, background *sync.WaitGroup, cluster *fakecluster.Cluster, class, provisioner string) (syncer.Cluster, error) {
	background.Go(func() { _ = cluster.Run(ctx) }) // It only ever returns nil.
	client := cluster.Client("syncer")
	_, err := client.StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta:           metav1.ObjectMeta{Name: class},
		Provisioner:          provisioner,
		ReclaimPolicy:        ptr.To(corev1.PersistentVolumeReclaimDelete),
		AllowVolumeExpansion: ptr.To(true),
	}, metav1.CreateOptions{})
	return syncer.Cluster{Client: client, Informers: informers.NewSharedInformerFactory(client, 0)}, err
}
