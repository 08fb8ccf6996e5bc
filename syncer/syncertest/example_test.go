package syncertest_test

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/syncertest"
)

// An upper PVC gets a disk, and takes it along when it is deleted.
func Example() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute) // In a test, t.Context().
	defer cancel()
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	await := func(done func() bool) {
		must(wait.PollUntilContextCancel(ctx, time.Millisecond, true, func(context.Context) (bool, error) { return done(), nil }))
	}

	options := syncer.Options{Owner: "edge-1", Nodes: []string{"virtual-edge-1"}, Classes: map[string]string{"edge": "ssd"}}
	pair, err := syncertest.Start(ctx, options, syncertest.Options{})
	must(err)
	s, err := syncer.New(pair.Upper, pair.Lower, options)
	must(err)
	pair.Upper.Informers.Start(ctx.Done())
	pair.Lower.Informers.Start(ctx.Done())
	go func() { must(s.Run(ctx)) }()

	claims := pair.Upper.Client.CoreV1().PersistentVolumeClaims("default")
	_, err = claims.Create(ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "db"},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: new("edge"),
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1Gi")}},
		},
	}, metav1.CreateOptions{})
	must(err)
	await(func() bool { return s.Stats().Bound == 1 })

	disk, err := pair.Disk("default", "db")
	must(err)
	must(disk.Write("rows"))
	fmt.Println(disk.Read())

	must(claims.Delete(ctx, "db", metav1.DeleteOptions{}))
	await(disk.Destroyed)
	fmt.Println("destroyed")
	// Output:
	// rows <nil>
	// destroyed
}
