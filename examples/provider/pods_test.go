package main

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/test/harness"
)

func newPod(namespace, name string, sources ...corev1.VolumeSource) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "main", Image: "app:1"}},
			Tolerations:   []corev1.Toleration{{Key: "virtual-kubelet.io/provider", Operator: corev1.TolerationOpExists}},
		},
	}
	for i, source := range sources {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: fmt.Sprint("v", i), VolumeSource: source})
	}
	return pod
}

func claimSpec(class string) corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}
}

// podWithClaim makes a claim and a pod that skips the upper scheduler, so that the provider gets it whatever the claim's state.
func podWithClaim(t *testing.T, namespace, class string) *corev1.Pod {
	t.Helper()
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: claimSpec(class)}
	need(upper.Client.CoreV1().PersistentVolumeClaims(namespace).Create(t.Context(), claim, metav1.CreateOptions{}))(t)
	pod := newPod(namespace, "job", corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}})
	pod.Spec.NodeName = virtualNode
	return create(t, upper, pod)
}

func create(t *testing.T, c *harness.Cluster, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	return need(c.Client.CoreV1().Pods(pod.Namespace).Create(t.Context(), pod, metav1.CreateOptions{}))(t)
}

// awaitPod waits for an upper pod to be in a phase, with text in its status message.
func awaitPod(t *testing.T, namespace, name string, phase corev1.PodPhase, text string) (pod *corev1.Pod) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("pod %s to be %s %s", name, phase, text), func() (err error) {
		pod, err = upper.Client.CoreV1().Pods(namespace).Get(t.Context(), name, metav1.GetOptions{})
		if err == nil && (pod.Status.Phase != phase || !strings.Contains(pod.Status.Message, text) || pod.DeletionTimestamp != nil) {
			err = fmt.Errorf("it is %s (%s), deleted at %v", pod.Status.Phase, pod.Status.Message, pod.DeletionTimestamp)
		}
		return err
	})
	return pod
}

func awaitGone(t *testing.T, c *harness.Cluster, pod *corev1.Pod) {
	t.Helper()
	harness.Eventually(t, "pod "+pod.Name+" to go", func() error {
		now, err := c.Client.CoreV1().Pods(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && now.UID != pod.UID {
			return nil
		}
		return errors.Join(errors.New("it is still there"), err)
	})
}

func lowerPodsFor(t *testing.T, pod *corev1.Pod) []corev1.Pod {
	t.Helper()
	return need(lower.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{LabelSelector: labelUpperUID + "=" + string(pod.UID)}))(t).Items
}

func lowerPodFor(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	pods := lowerPodsFor(t, pod)
	if len(pods) != 1 {
		t.Fatalf("pod %s has %d lower pods, want 1", pod.Name, len(pods))
	}
	return &pods[0]
}

func TestPods(t *testing.T) {
	p := startProvider(t, "--max-retry-delay=50ms")

	// This comes first, since it counts the retries of all pods.
	t.Run("a passing storage error neither fails nor drops a Never pod", func(t *testing.T) {
		namespace := upper.Namespace(t)
		var broken atomic.Bool
		broken.Store(true)
		harness.MutatingWebhook(t, lower, "persistentvolumeclaims", harness.InNamespace(namespace), func(*corev1.PersistentVolumeClaim) error {
			if broken.Load() {
				return errors.New("storage is down")
			}
			return nil
		})
		podWithClaim(t, namespace, "tandem")
		harness.Eventually(t, "30 tries", func() error {
			tries, err := p.metric("tandem_provider_pod_retries_total")
			if err == nil && tries < 30 {
				err = fmt.Errorf("%v so far", tries)
			}
			return err
		})
		awaitPod(t, namespace, "job", corev1.PodPending, "storage is down")
		broken.Store(false)
		if pod := awaitPod(t, namespace, "job", corev1.PodRunning, ""); pod.Status.Reason != "" {
			t.Errorf("the running pod still says %s: %s", pod.Status.Reason, pod.Status.Message)
		}
	})

	t.Run("a permanent storage error fails a Never pod", func(t *testing.T) {
		pod := podWithClaim(t, upper.Namespace(t), "other")
		awaitPod(t, pod.Namespace, pod.Name, corev1.PodFailed, `does not serve its class "other"`)
	})

	t.Run("a pod of kube-system is refused", func(t *testing.T) {
		pod := newPod(metav1.NamespaceSystem, "agent")
		pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
		pod = create(t, upper, pod)
		awaitPod(t, pod.Namespace, pod.Name, corev1.PodPending, "stay in their own cluster")
		if len(lowerPodsFor(t, pod)) > 0 {
			t.Error("it has a lower pod")
		}
	})

	t.Run("a stranger's lower pod is left alone", func(t *testing.T) {
		namespace := upper.Namespace(t)
		need(lower.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{}))(t)
		stranger := create(t, lower, newPod(namespace, "app"))
		pod := create(t, upper, newPod(namespace, "app"))
		awaitPod(t, namespace, "app", corev1.PodPending, "was not made for this pod")
		check(t, upper.Client.CoreV1().Pods(namespace).Delete(t.Context(), "app", metav1.DeleteOptions{}))
		awaitGone(t, upper, pod)
		if now := need(lower.Client.CoreV1().Pods(namespace).Get(t.Context(), "app", metav1.GetOptions{}))(t); now.UID != stranger.UID || now.DeletionTimestamp != nil {
			t.Error("it was deleted")
		}
	})

	t.Run("a new image goes down and a token does not", func(t *testing.T) {
		pod := newPod(upper.Namespace(t), "app", corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
			Sources: []corev1.VolumeProjection{{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}}},
		}})
		pod.Spec.ServiceAccountName = "app"
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "v0", MountPath: "/token"}}
		pod = create(t, upper, pod)
		awaitPod(t, pod.Namespace, pod.Name, corev1.PodRunning, "")
		if spec := lowerPodFor(t, pod).Spec; len(spec.Volumes) > 0 || ptr.Deref(spec.AutomountServiceAccountToken, true) {
			t.Errorf("the lower pod gets a token: %v", spec)
		}
		patch := []byte(`{"spec":{"containers":[{"name":"main","image":"app:2"}]}}`)
		need(upper.Client.CoreV1().Pods(pod.Namespace).Patch(t.Context(), pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}))(t)
		harness.Eventually(t, "the new image", func() error { return equal(lowerPodFor(t, pod).Spec.Containers[0].Image, "app:2") })
	})

	t.Run("the lower pod's warnings show on the upper pod", func(t *testing.T) {
		pod := newPod(upper.Namespace(t), "app")
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("2Ti")}
		pod = create(t, upper, pod)
		awaitWarning(t, pod, "FailedScheduling", "lower pod "+pod.Namespace+"/app: 0/1 nodes are available: 1 Insufficient memory")
		check(t, upper.Client.CoreV1().Pods(pod.Namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
		awaitGone(t, upper, pod)
	})

	t.Run("a resource claim does not hold the lower pod back", func(t *testing.T) {
		pod := newPod(upper.Namespace(t), "app")
		pod.Spec.NodeName = virtualNode
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: new("upper-gpu")}}
		pod.Spec.Containers[0].Resources.Claims = []corev1.ResourceClaim{{Name: "gpu"}}
		if pod = create(t, upper, pod); len(pod.Spec.ResourceClaims) == 0 {
			t.Skip("resource claims are on from Kubernetes 1.34")
		}
		awaitPod(t, pod.Namespace, pod.Name, corev1.PodRunning, "")
	})

	t.Run("a pod whose lower pod is deleted fails and is not run again", func(t *testing.T) {
		pod := create(t, upper, newPod(upper.Namespace(t), "app"))
		awaitPod(t, pod.Namespace, pod.Name, corev1.PodRunning, "")
		check(t, lower.Client.CoreV1().Pods(pod.Namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
		awaitPod(t, pod.Namespace, pod.Name, corev1.PodFailed, "lower pod was deleted")
		if len(lowerPodsFor(t, pod)) > 0 {
			t.Error("it has a new lower pod")
		}
	})

	p.stop(t)
}

func equal[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}
