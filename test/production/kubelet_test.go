package production

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

// kubelet runs the pods of the namespace tandem as local processes. It fails the test if one ends by itself, fails its
// liveness probe, or does not stop cleanly.
type kubelet struct {
	t           *testing.T
	binary, dir string

	mu       sync.Mutex
	replicas map[string]*replica
}

type replica struct {
	*harness.Process
	stopping bool
}

func startKubelet(t *testing.T) *kubelet {
	k := &kubelet{t: t, binary: harness.Build(t, "../../examples/syncer"), dir: t.TempDir(), replicas: map[string]*replica{}}
	var running sync.WaitGroup
	running.Go(func() {
		for ctx := t.Context(); ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
			if err := k.sync(ctx); err != nil && ctx.Err() == nil {
				t.Error(err)
				return
			}
		}
	})
	t.Cleanup(func() {
		running.Wait()
		for name, r := range k.replicas {
			if r.Kill(); t.Failed() {
				t.Logf("output of %s:\n%s", name, r.Output())
			}
		}
	})
	return k
}

func (k *kubelet) sync(ctx context.Context) error {
	pods, err := upper.Client.CoreV1().Pods("tandem").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, pod := range pods.Items {
		if err := k.syncPod(ctx, &pod); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return fmt.Errorf("pod %s: %w", pod.Name, err)
		}
	}
	return nil
}

func (k *kubelet) syncPod(ctx context.Context, pod *corev1.Pod) error {
	pods, r, container := upper.Client.CoreV1().Pods(pod.Namespace), k.replicas[pod.Name], pod.Spec.Containers[0]
	switch {
	case pod.Spec.NodeName == "":
		return nil
	case pod.Spec.NodeName != realNode:
		return errors.New("it was scheduled to the virtual node")
	case pod.DeletionTimestamp != nil && (r == nil || r.ended()):
		if r != nil {
			if err := r.Wait(ctx); err != nil {
				return fmt.Errorf("it did not stop cleanly: %w", err)
			}
		}
		return pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
	case r == nil:
		return k.start(ctx, pod)
	case r.ended():
		return errors.New("it has ended by itself")
	case r.stopping || r.address() == "":
		return nil
	case pod.DeletionTimestamp != nil:
		r.stopping = true
		return r.Signal(syscall.SIGTERM)
	}
	if _, err := r.get(container.LivenessProbe.HTTPGet.Path); err != nil {
		return fmt.Errorf("its liveness probe failed: %w", err)
	}
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}
	if _, err := r.get(container.ReadinessProbe.HTTPGet.Path); err != nil {
		ready.Status = corev1.ConditionFalse
	}
	if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == ready.Type && c.Status == ready.Status }) {
		return nil
	}
	pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{ready}
	_, err := pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// start changes only what a container would isolate: the Secret's path, the port, and where the account's token is.
func (k *kubelet) start(ctx context.Context, pod *corev1.Pod) error {
	container := pod.Spec.Containers[0]
	port, mount := container.Ports[0], container.VolumeMounts[0]
	if !slices.Contains(container.Args, fmt.Sprint("--listen=:", port.ContainerPort)) || container.Image != "images.test/syncer:v2" || mount.Name != pod.Spec.Volumes[0].Name ||
		container.LivenessProbe.HTTPGet.Port.StrVal != port.Name || container.ReadinessProbe.HTTPGet.Port.StrVal != port.Name {
		return fmt.Errorf("its image, port, probes and mount do not fit together: %v", container)
	}
	secret, err := upper.Client.CoreV1().Secrets(pod.Namespace).Get(ctx, pod.Spec.Volumes[0].Secret.SecretName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	mounted, err := os.MkdirTemp(k.dir, "secret-")
	for name, content := range secret.Data {
		err = errors.Join(err, os.WriteFile(filepath.Join(mounted, name), content, 0o600))
	}
	if err != nil {
		return err
	}
	_, own, err := upper.ServiceAccount(ctx, pod.Namespace, pod.Spec.ServiceAccountName)
	if err != nil {
		return err
	}
	var args []string
	for _, arg := range container.Args {
		args = append(args, strings.Replace(arg, mount.MountPath, mounted, 1))
	}
	process, err := harness.StartProcess(k.binary, append(args, "--listen=127.0.0.1:0", "--upper-kubeconfig="+own)...)
	if err == nil {
		k.replicas[pod.Name] = &replica{Process: process}
	}
	return err
}

// awaitRoles waits until exactly two replicas run, whose answers to /readyz have these words.
func (k *kubelet) awaitRoles(first, second string) (both [2]*replica) {
	k.t.Helper()
	harness.Eventually(k.t, "two replicas that say "+first+" and "+second, func() error {
		k.mu.Lock()
		defer k.mu.Unlock()
		var live []*replica
		var answers []string
		for _, r := range k.replicas {
			if !r.ended() {
				answer, _ := r.get("/readyz")
				live, answers = append(live, r), append(answers, answer)
			}
		}
		for i := range live {
			if len(live) == 2 && strings.Contains(answers[i], first) && strings.Contains(answers[1-i], second) {
				both = [2]*replica{live[i], live[1-i]}
				return nil
			}
		}
		return fmt.Errorf("they say %q", answers)
	})
	return both
}

func (k *kubelet) started() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.replicas)
}

func (r *replica) ended() bool {
	select {
	case <-r.Done():
		return true
	default:
		return false
	}
}

var addressLine = regexp.MustCompile(`"Serving health and metrics" address="(.+)"`)

func (r *replica) address() string {
	if match := addressLine.FindStringSubmatch(r.Output()); match != nil {
		return match[1]
	}
	return ""
}

// get returns the body, and an error unless the status is 200.
func (r *replica) get(path string) (string, error) {
	address := r.address()
	if address == "" {
		return "", errors.New("it does not listen yet")
	}
	response, err := (&http.Client{Timeout: harness.Patience}).Get("http://" + address + path)
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return string(body), errors.Join(err, response.Body.Close())
}
