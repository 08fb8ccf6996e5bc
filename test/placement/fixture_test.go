package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

type pvc = corev1.PersistentVolumeClaim

const gi = 1 << 30

// fixture is one test's share of the upper cluster. Its id names its namespace and its class in every cluster.
type fixture struct {
	*testing.T
	id string
	// namespace is where claims and pods go. It is id, unless in says otherwise.
	namespace string
	// favourite is the virtual node that the pods prefer.
	favourite string
}

// setUp makes a test that runs beside the others.
func setUp(t *testing.T) *fixture {
	t.Parallel()
	return setUpAlone(t)
}

func setUpAlone(t *testing.T) *fixture {
	id := upper.Namespace(t)
	f := &fixture{T: t, id: id, namespace: id}
	f.addClass(upper, id, syncer.StandInDriver, nil)
	return f
}

func (f fixture) in(namespace string) *fixture {
	f.namespace = namespace
	return &f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// need is for calls that fail only if the test itself is broken: need(call())(f).
func need[T any](value T, err error) func(*fixture) T {
	return func(f *fixture) T {
		f.Helper()
		f.must(err)
		return value
	}
}

func is[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

func (f *fixture) check(what string, err error) {
	f.Helper()
	if err != nil {
		f.Errorf("%s: %v", what, err)
	}
}

func (f *fixture) await(what string, check func() error) {
	f.Helper()
	harness.Eventually(f.T, what, check)
}

// addClass adds a class that waits for a consumer.
func (f *fixture) addClass(s *site, name, provisioner string, parameters map[string]string) {
	f.Helper()
	need(s.Client.StorageV1().StorageClasses().Create(f.Context(), &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: provisioner, Parameters: parameters,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}, metav1.CreateOptions{}))(f)
}

func sized(size string) func(*pvc) {
	return func(c *pvc) { c.Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse(size) }
}

func ofClass(name string) func(*pvc) { return func(c *pvc) { c.Spec.StorageClassName = &name } }

func cloneOf(source string) func(*pvc) {
	return func(c *pvc) {
		c.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: source}
	}
}

// addClaim adds an upper claim for 1Gi of the fixture's class.
func (f *fixture) addClaim(name string, edits ...func(*pvc)) {
	f.Helper()
	claim := &pvc{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: &f.id, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	for _, edit := range edits {
		edit(claim)
	}
	need(upper.Client.CoreV1().PersistentVolumeClaims(f.namespace).Create(f.Context(), claim, metav1.CreateOptions{}))(f)
}

// addPod adds an upper pod that can run on any of the fixture's virtual nodes, and prefers the favourite.
func (f *fixture) addPod(name string, claims ...string) {
	f.Helper()
	f.addEditedPod(name, func(*corev1.Pod) {}, claims...)
}

func (f *fixture) addEditedPod(name string, edit func(*corev1.Pod), claims ...string) {
	f.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{
		Containers:   []corev1.Container{{Name: "app", Image: "app"}},
		NodeSelector: map[string]string{"test": f.id},
		Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
			Weight: 100, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{f.favourite}},
			}},
		}}}},
	}}
	for _, claim := range claims {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}})
	}
	edit(pod)
	need(upper.Client.CoreV1().Pods(f.namespace).Create(f.Context(), pod, metav1.CreateOptions{}))(f)
}

// addPodWithClaims adds the claims too.
func (f *fixture) addPodWithClaims(name string, claims ...string) {
	f.Helper()
	for _, claim := range claims {
		f.addClaim(claim)
	}
	f.addPod(name, claims...)
}

func (f *fixture) pod(name string) *corev1.Pod {
	f.Helper()
	return need(upper.Client.CoreV1().Pods(f.namespace).Get(f.Context(), name, metav1.GetOptions{}))(f)
}

func (f *fixture) podsIn(s *site) []corev1.Pod {
	f.Helper()
	return need(s.Client.CoreV1().Pods(f.namespace).List(f.Context(), metav1.ListOptions{}))(f).Items
}

func (f *fixture) claimsIn(s *site) []pvc {
	f.Helper()
	return need(s.Client.CoreV1().PersistentVolumeClaims(f.namespace).List(f.Context(), metav1.ListOptions{}))(f).Items
}

func (f *fixture) claimIn(s *site, name string) *pvc {
	f.Helper()
	return need(s.Client.CoreV1().PersistentVolumeClaims(f.namespace).Get(f.Context(), name, metav1.GetOptions{}))(f)
}

func (f *fixture) awaitBound(claim string) {
	f.Helper()
	f.await("claim "+claim+" to be Bound", func() error { return is(f.claimIn(upper, claim).Status.Phase, corev1.ClaimBound) })
}

// deleteClaim deletes an upper claim, and the pod of its name if there is one.
func (f *fixture) deleteClaim(name string) {
	f.Helper()
	claims := upper.Client.CoreV1().PersistentVolumeClaims(f.namespace)
	if err := upper.Client.CoreV1().Pods(f.namespace).Delete(f.Context(), name, *metav1.NewDeleteOptions(0)); !apierrors.IsNotFound(err) {
		f.must(err)
	}
	f.must(claims.Delete(f.Context(), name, metav1.DeleteOptions{}))
	f.await("claim "+name+" to go", func() error {
		_, err := claims.Get(f.Context(), name, metav1.GetOptions{})
		return is(apierrors.IsNotFound(err), true)
	})
}

// volumeOf returns the volume that a claim is bound to.
func (f *fixture) volumeOf(s *site, claim string) *corev1.PersistentVolume {
	f.Helper()
	name := f.claimIn(s, claim).Spec.VolumeName
	return need(s.Client.CoreV1().PersistentVolumes().Get(f.Context(), name, metav1.GetOptions{}))(f)
}

// awaitScheduled fails at once if the pod gets another node than the syncer's, since that is for good.
func (f *fixture) awaitScheduled(pod string, l *link) {
	f.Helper()
	var node string
	f.await("pod "+pod+" to be scheduled", func() error {
		p := f.pod(pod)
		if node = p.Spec.NodeName; node == "" {
			return fmt.Errorf("its conditions are %v", p.Status.Conditions)
		}
		return nil
	})
	if node != l.node {
		f.Fatalf("pod %s is on %s, want %s", pod, node, l.node)
	}
}

func (f *fixture) events() []corev1.Event {
	f.Helper()
	return need(upper.Client.CoreV1().Events(f.namespace).List(f.Context(), metav1.ListOptions{}))(f).Items
}

// awaitEvent waits for an Event on an upper claim or pod. An empty reason stands for any.
func (f *fixture) awaitEvent(name, reason, text string) {
	f.Helper()
	f.await(fmt.Sprintf("Event %s with %q on %s", reason, text, name), func() error {
		return is(slices.ContainsFunc(f.events(), func(e corev1.Event) bool {
			return e.InvolvedObject.Name == name && e.Reason == cmp.Or(reason, e.Reason) && strings.Contains(e.Message, text)
		}), true)
	})
}
