package inspect_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/inspect"
)

func Example() {
	ctx := context.Background()
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "edge"}, Provisioner: syncer.StandInDriver}
	upper := syncer.Cluster{Client: fake.NewSimpleClientset(class, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"},
		Spec:       corev1.PersistentVolumeClaimSpec{StorageClassName: &class.Name},
	})}

	claims, err := inspect.Claims(ctx, upper, metav1.NamespaceAll)
	if err != nil {
		panic(err)
	}
	for _, claim := range claims {
		d, err := inspect.Describe(ctx, upper, syncer.Cluster{}, cache.NewObjectName(claim.Namespace, claim.Name))
		if err != nil {
			panic(err)
		}
		fmt.Println(claim.Name, "is", claim.State, "and waits for", d.WaitsFor)
	}
	// Output: db is Pending and waits for a syncer, to make its disk and its volume
}
