package finalizer_test

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/finalizer"
)

// A host tests its cleanup with the plain fake clientset. That fake deletes at once, whatever the finalizers, so the
// test sets the deletion timestamp itself.
func Example() {
	ctx := context.Background()
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "cpu", Labels: map[string]string{"claim": "more-cpu"}}}
	client := fake.NewClientset(quota)

	guard, err := finalizer.New("example.com/tell-claim", finalizer.PatchNamespaced(client.CoreV1().ResourceQuotas), finalizer.Options[*corev1.ResourceQuota]{
		Selector: func(q *corev1.ResourceQuota) bool { return q.Labels["claim"] != "" },
		Cleanups: []finalizer.Cleanup[*corev1.ResourceQuota]{{
			Name: "tell the claim",
			Run: func(_ context.Context, q *corev1.ResourceQuota) (time.Duration, error) {
				fmt.Println("telling", q.Labels["claim"])
				return 0, nil
			},
		}},
	})
	if err != nil {
		panic(err)
	}

	quota, outcome, err := guard.Step(ctx, quota)
	if err != nil {
		panic(err)
	}
	fmt.Println(outcome.State, quota.Finalizers)

	quota.DeletionTimestamp = new(metav1.Now())
	quota, outcome, err = guard.Step(ctx, quota)
	if err != nil {
		panic(err)
	}
	fmt.Println(outcome.State, quota.Finalizers)
	// Output:
	// Protected [example.com/tell-claim]
	// telling more-cpu
	// Released []
}

// A secret cannot go while a pod pulls images with it.
func ExampleNewReferences() {
	ctx, cancel := context.WithCancel(context.Background())
	registry := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: "ns", Name: "registry", Finalizers: []string{"example.com/in-use"}, DeletionTimestamp: new(metav1.Now()),
	}}
	client := fake.NewClientset(registry, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "web"},
		Spec:       corev1.PodSpec{ImagePullSecrets: []corev1.LocalObjectReference{{Name: "registry"}}},
	})
	factory := informers.NewSharedInformerFactory(client, 0)
	defer factory.Shutdown()
	defer cancel()

	refs, err := finalizer.NewReferences[*corev1.Secret](factory.Core().V1().Pods().Informer(),
		func(ctx context.Context, namespace string, options metav1.ListOptions) (runtime.Object, error) {
			return client.CoreV1().Pods(namespace).List(ctx, options)
		},
		func(pod *corev1.Pod) (secrets []cache.ObjectName) {
			for _, ref := range pod.Spec.ImagePullSecrets {
				secrets = append(secrets, cache.NewObjectName(pod.Namespace, ref.Name))
			}
			return secrets
		}, finalizer.ReferencesOptions{})
	if err != nil {
		panic(err)
	}
	guard, err := finalizer.New("example.com/in-use", finalizer.PatchNamespaced(client.CoreV1().Secrets), finalizer.Options[*corev1.Secret]{
		Blockers: []finalizer.Blocker[*corev1.Secret]{refs.Blocker()},
	})
	if err != nil {
		panic(err)
	}
	factory.Start(ctx.Done())

	outcome, err := guard.Reconcile(ctx, registry)
	if err != nil {
		panic(err)
	}
	fmt.Println(outcome.State, outcome.By)
	// Output: Blocked [Pod ns/web]
}

func ExampleController() {
	ctx, cancel := context.WithCancel(context.Background())
	client := fake.NewClientset(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: "ns", Name: "registry", Finalizers: []string{"example.com/revoke"}, DeletionTimestamp: new(metav1.Now()),
	}})
	factory := informers.NewSharedInformerFactory(client, 0)
	defer factory.Shutdown()

	guard, err := finalizer.New("example.com/revoke", finalizer.PatchNamespaced(client.CoreV1().Secrets), finalizer.Options[*corev1.Secret]{
		Cleanups: []finalizer.Cleanup[*corev1.Secret]{{Name: "revoke", Run: func(_ context.Context, s *corev1.Secret) (time.Duration, error) {
			fmt.Println("revoking", s.Name)
			cancel() // The example has seen enough.
			return 0, nil
		}}},
	})
	if err != nil {
		panic(err)
	}
	controller, err := finalizer.NewController(guard, factory.Core().V1().Secrets().Informer(), finalizer.ControllerOptions{})
	if err != nil {
		panic(err)
	}
	factory.Start(ctx.Done())
	fmt.Println(controller.Run(ctx))
	// Output:
	// revoking registry
	// <nil>
}

// A blocker needs only one function. This one cannot wake its objects, so it says when to ask again.
func ExampleBlocker() {
	backup := finalizer.Blocker[*corev1.Secret]{Live: func(context.Context, *corev1.Secret) (finalizer.Hold, error) {
		return finalizer.Hold{By: []string{"the nightly backup"}, RetryAfter: time.Minute}, nil
	}}
	guard, err := finalizer.New("example.com/in-use", finalizer.PatchNamespaced(fake.NewClientset().CoreV1().Secrets), finalizer.Options[*corev1.Secret]{
		Blockers: []finalizer.Blocker[*corev1.Secret]{backup},
	})
	if err != nil {
		panic(err)
	}
	registry := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: "ns", Name: "registry", Finalizers: []string{"example.com/in-use"}, DeletionTimestamp: new(metav1.Now()),
	}}
	outcome, err := guard.Reconcile(context.Background(), registry)
	if err != nil {
		panic(err)
	}
	fmt.Println(outcome.State, outcome.By, outcome.RetryAfter)
	// Output: Blocked [the nightly backup] 1m0s
}

func ExampleGuard_Sweep() {
	client := fake.NewClientset(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: "ns", Name: "registry", Finalizers: []string{"example.com/in-use"},
	}})
	guard, err := finalizer.New("example.com/in-use", finalizer.PatchNamespaced(client.CoreV1().Secrets), finalizer.Options[*corev1.Secret]{})
	if err != nil {
		panic(err)
	}
	result, err := guard.Sweep(context.Background(), func(ctx context.Context, namespace string, options metav1.ListOptions) (runtime.Object, error) {
		return client.CoreV1().Secrets(namespace).List(ctx, options)
	}, finalizer.SweepOptions{DryRun: true})
	if err != nil {
		panic(err)
	}
	fmt.Println("would remove it from", result.Removed)
	// Output: would remove it from [ns/registry]
}

func ExampleCheckTarget() {
	registry := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: "ns", Name: "registry", Finalizers: []string{"example.com/in-use"}, DeletionTimestamp: new(metav1.Now()),
	}}
	fmt.Println(finalizer.CheckTarget(registry, "example.com/in-use"))
	// Output: finalizer: cannot refer to ns/registry: it is being deleted: refer to another one
}
