// Package finalizer_test runs the finalizer package against a real control plane, on custom resources.
package finalizer_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/finalizer"
	"github.com/tandem/tandem/test/harness"
)

const name = "example.com/in-use"

type (
	object   = *unstructured.Unstructured
	options  = finalizer.Options[object]
	cleanups = []finalizer.Cleanup[object]
)

// A kind is a custom resource that keeps any field.
type kind string

const (
	quota   kind = "Quota"
	binding kind = "SecretBinding"
	claim   kind = "QuotaClaim"
)

var (
	groupVersion = schema.GroupVersion{Group: "example.com", Version: "v1"}
	cluster      *harness.Cluster
	admin        dynamic.Interface
)

func TestMain(m *testing.M) {
	harness.Main(m, func(ctx context.Context) (teardown func(), err error) {
		cluster, err = harness.Start(ctx, harness.Options{
			NoScheduler: true,
			CRDs:        []*apiextensionsv1.CustomResourceDefinition{quota.definition(), binding.definition(), claim.definition()},
		})
		if err != nil {
			return nil, err
		}
		admin, err = dynamic.NewForConfig(cluster.Config)
		return cluster.Stop, err
	})
}

func (k kind) resource() schema.GroupVersionResource {
	return groupVersion.WithResource(strings.ToLower(string(k)) + "s")
}

func (k kind) definition() *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: k.resource().GroupResource().String()},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: groupVersion.Group,
			Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: string(k), Plural: k.resource().Resource},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: groupVersion.Version, Served: true, Storage: true,
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
				},
			}},
		},
	}
}

func (k kind) empty() object {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(groupVersion.WithKind(string(k)))
	return obj
}

// quotasOf reads the references of an object, which are keys separated by commas.
func quotasOf(obj object) (keys []cache.ObjectName) {
	refs, _, _ := unstructured.NestedString(obj.Object, "spec", "quotas")
	for ref := range strings.SplitSeq(refs, ",") {
		if key, err := cache.ParseObjectName(ref); err == nil && ref != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

// A space is a test's namespace, as its users see it.
type space struct {
	*testing.T
	ns string
}

func newSpace(t *testing.T) space { return space{t, cluster.Namespace(t)} }

func (s space) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s space) api(k kind) dynamic.ResourceInterface {
	return admin.Resource(k.resource()).Namespace(s.ns)
}

func (s space) key(name string) string { return s.ns + "/" + name }

func (s space) build(k kind, name, quotas string, finalizers ...string) object {
	obj := k.empty()
	obj.SetName(name)
	obj.SetFinalizers(finalizers)
	obj.Object["spec"] = map[string]any{"quotas": quotas}
	return obj
}

func (s space) create(k kind, name, quotas string, finalizers ...string) object {
	s.Helper()
	obj, err := s.api(k).Create(s.Context(), s.build(k, name, quotas, finalizers...), metav1.CreateOptions{})
	s.ok(err)
	return obj
}

func (s space) get(k kind, name string) object {
	s.Helper()
	obj, err := s.api(k).Get(s.Context(), name, metav1.GetOptions{})
	s.ok(err)
	return obj
}

func (s space) patch(k kind, name, patch string) {
	s.Helper()
	_, err := s.api(k).Patch(s.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	s.ok(err)
}

func (s space) delete(k kind, name string) {
	s.Helper()
	s.ok(s.api(k).Delete(s.Context(), name, metav1.DeleteOptions{}))
}

// terminating makes a quota that has been deleted and has the finalizers.
func (s space) terminating(name string, finalizers ...string) object {
	s.Helper()
	s.create(quota, name, "", finalizers...)
	s.delete(quota, name)
	return s.get(quota, name)
}

// inParallel calls do for each number below n.
func (s space) inParallel(n int, do func(i int) error) {
	s.Helper()
	errs := make([]error, 16)
	var workers sync.WaitGroup
	for w := range errs {
		workers.Go(func() {
			for i := w; i < n && errs[w] == nil; i += len(errs) {
				errs[w] = do(i)
			}
		})
	}
	workers.Wait()
	for _, err := range errs {
		s.ok(err)
	}
}

func (s space) await(what string, done func() bool) {
	s.Helper()
	harness.Eventually(s, what, func() error {
		if !done() {
			return fmt.Errorf("not yet")
		}
		return nil
	})
}

func (s space) awaitFinalizers(target string, want ...string) {
	s.Helper()
	harness.Eventually(s, fmt.Sprint("finalizers ", want), func() error {
		if got := s.get(quota, target).GetFinalizers(); !slices.Equal(got, want) {
			return fmt.Errorf("%s has %v", target, got)
		}
		return nil
	})
}

func (s space) awaitGone(target string) {
	s.Helper()
	s.await(target+" to go", func() bool {
		_, err := s.api(quota).Get(s.Context(), target, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
}

func (s space) events() []corev1.Event {
	s.Helper()
	list, err := cluster.Client.CoreV1().Events(s.ns).List(s.Context(), metav1.ListOptions{})
	s.ok(err)
	return list.Items
}

// awaitHeld waits for an Event on a quota that ends in text, and makes sure that the quota still has the finalizer.
func (s space) awaitHeld(target, reason, text string) {
	s.Helper()
	harness.Eventually(s, reason+" Event ending in "+text, func() error {
		var seen []string
		for _, e := range s.events() {
			if e.InvolvedObject.Name == target && e.Reason == reason && strings.HasSuffix(e.Message, text) {
				return nil
			}
			seen = append(seen, e.Message)
		}
		return fmt.Errorf("saw %q", seen)
	})
	if got := s.get(quota, target).GetFinalizers(); !slices.Contains(got, name) {
		s.Fatalf("%s has %v", target, got)
	}
}

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}
