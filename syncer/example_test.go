package syncer_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer"
)

// A host gives the syncer its clients and informers, starts the informers, and runs it.
func ExampleNew() {
	ctx := context.Background()
	var upperClient, lowerClient kubernetes.Interface // From the host's two kubeconfigs.

	upper := syncer.Cluster{Client: upperClient, Informers: informers.NewSharedInformerFactory(upperClient, 0)}
	lower := syncer.Cluster{Client: lowerClient, Informers: informers.NewSharedInformerFactory(lowerClient, 0)}
	s, err := syncer.New(upper, lower, syncer.Options{
		Owner:   "edge-1",
		Nodes:   []string{"virtual-edge-1"},
		Classes: map[string]string{"edge": "ssd"},
	})
	if err != nil {
		log.Fatal(err)
	}
	upper.Informers.Start(ctx.Done())
	lower.Informers.Start(ctx.Done())
	if err := s.Run(ctx); err != nil {
		log.Fatal(err)
	}
}

// A host can test its own code with the real syncer on client-go's plain fake clientset. Nothing binds there, and
// PreparePod does not need it to.
func Example_fakeClientset() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	upperClient := fake.NewSimpleClientset(
		&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "edge"}, Provisioner: syncer.Provisioner},
		&corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"},
			Spec: corev1.PersistentVolumeClaimSpec{
				StorageClassName: ptr.To("edge"),
				Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
			},
		})
	lowerClient := fake.NewSimpleClientset()

	upper := syncer.Cluster{Client: upperClient, Informers: informers.NewSharedInformerFactory(upperClient, 0)}
	lower := syncer.Cluster{Client: lowerClient, Informers: informers.NewSharedInformerFactory(lowerClient, 0)}
	s, err := syncer.New(upper, lower, syncer.Options{Owner: "edge-1", Nodes: []string{"virtual"}, Classes: map[string]string{"edge": "ssd"}})
	if err != nil {
		panic(err)
	}
	upper.Informers.Start(ctx.Done())
	lower.Informers.Start(ctx.Done())
	go func() { _ = s.Run(ctx) }()
	<-s.Ready()

	pod, err := s.PreparePod(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "app"},
		Spec: corev1.PodSpec{Volumes: []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "db"},
		}}}},
	})
	if err != nil {
		panic(err)
	}
	claim, err := lowerClient.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(ctx, pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName, metav1.GetOptions{})
	if err != nil {
		panic(err)
	}
	fmt.Println(claim.Namespace, claim.Name, *claim.Spec.StorageClassName, claim.Spec.Resources.Requests.Storage())
	// Output: shop db ssd 1Gi
}

// A provider fails a pod only for a permanent error.
func ExampleSyncer_PreparePod() {
	var s *syncer.Syncer // It is running.
	var pod *corev1.Pod  // From the provider's CreatePod.

	lower, err := s.PreparePod(context.Background(), pod)
	switch {
	case errors.Is(err, syncer.ErrPermanent):
		fmt.Println("fail the pod:", err)
	case err != nil:
		fmt.Println("leave the pod Pending, and try again:", err)
	default:
		fmt.Println("create", lower.Name, "in lower namespace", lower.Namespace)
	}
}

// A dry run shows what adoption would take, what it would not, and why.
func ExampleSyncer_Adopt() {
	var s *syncer.Syncer // It need not be running.

	results, err := s.Adopt(context.Background(), syncer.AdoptOptions{DryRun: true})
	for _, result := range results {
		fmt.Println(result.UpperVolume, result.LowerClaim, cmp.Or(result.Skipped, "would be taken"))
	}
	if err != nil {
		log.Fatal(err)
	}
}
