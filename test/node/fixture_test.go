package node_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// fixture is a provider with a virtual node, an upper class and a lower namespace of its own, and an upper namespace.
type fixture struct {
	t *testing.T
	// id names the virtual node, the class and the lower namespace.
	id, namespace string
	flags         []string
	provider      *harness.Process
}

// withKubeletPort are the flags for logs and exec.
func withKubeletPort() []string {
	return []string{"--kubelet-address", "127.0.0.1:0", "--client-ca-file", upper.KubeletClientCA}
}

func parallel(t *testing.T) {
	t.Helper()
	harness.RequireNode(t)
	t.Parallel()
}

func newFixture(t *testing.T, flags ...string) *fixture {
	t.Helper()
	f := &fixture{t: t, id: lower.Namespace(t), namespace: upper.Namespace(t), flags: flags}
	need(upper.Client.StorageV1().StorageClasses().Create(t.Context(), &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: f.id}, Provisioner: syncer.StandInDriver,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer), AllowVolumeExpansion: new(true),
	}, metav1.CreateOptions{}))(t)
	t.Cleanup(f.explainFailure)
	f.startProvider()
	harness.Eventually(t, "the virtual node", func() error { return upper.Untaint(t.Context(), f.id) })
	return f
}

func (f *fixture) explainFailure() {
	if f.t.Failed() {
		events, err := lower.Kubectl(context.Background(), "events", "--namespace", f.id, "--types", "Warning").CombinedOutput()
		f.t.Logf("warnings in the lower cluster (%v):\n%s", err, events)
	}
}

var deniedLine = regexp.MustCompile(`.*is forbidden: User.*`)

func (f *fixture) startProvider() {
	f.t.Helper()
	provider := harness.Run(f.t, harness.Build(f.t, "../../examples/provider"), append([]string{
		"--upper-kubeconfig", upperKubeconfig, "--lower-kubeconfig", lowerKubeconfig,
		"--node", f.id, "--class", f.id + "=disks", "--lower-namespace", f.id, "--max-retry-delay=1s",
	}, f.flags...)...)
	f.provider = provider
	f.t.Cleanup(func() {
		if line := deniedLine.FindString(provider.Output()); line != "" {
			f.t.Errorf("the manifests lack a permission: %s", line)
		}
	})
}

// tenant returns a fixture with the same provider, and another upper namespace.
func (f *fixture) tenant(t *testing.T) *fixture {
	other := *f
	other.t, other.namespace = t, upper.Namespace(t)
	return &other
}

// kubectl runs in the upper namespace, and returns all that it prints.
func (f *fixture) kubectl(stdin string, args ...string) (string, error) {
	cmd := upper.Kubectl(f.t.Context(), append([]string{"--namespace", f.namespace}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %v: %w: %s", args, err, output)
	}
	return string(output), err
}

func (f *fixture) run(args ...string) string {
	f.t.Helper()
	return need(f.kubectl("", args...))(f.t)
}

// apply takes manifests in which <id> stands for the fixture's, <shell> for that image, and <here> for the virtual node's selector.
func (f *fixture) apply(manifests ...string) {
	f.t.Helper()
	names := strings.NewReplacer("<id>", f.id, "<shell>", harness.ShellImage, "<here>", "{kubernetes.io/hostname: "+f.id+"}")
	need(f.kubectl(names.Replace(strings.Join(manifests, "\n---\n")), "apply", "--server-side", "--validate=false", "--filename", "-"))(f.t)
}

const dataClaim = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {storageClassName: <id>, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}`

// pods returns the upper pods that a label selector matches.
func (f *fixture) pods(selector string) []corev1.Pod {
	f.t.Helper()
	return need(upper.Client.CoreV1().Pods(f.namespace).List(f.t.Context(), metav1.ListOptions{LabelSelector: selector}))(f.t).Items
}

// awaitReady waits for a label selector to match this many upper pods, all of them Ready.
func (f *fixture) awaitReady(selector string, count int) (pods []corev1.Pod) {
	f.t.Helper()
	harness.Eventually(f.t, fmt.Sprintf("%d Ready pods with %s", count, selector), func() error {
		pods = f.pods(selector)
		for _, pod := range pods {
			if !has(&pod, corev1.PodReady) || pod.DeletionTimestamp != nil {
				return fmt.Errorf("pod %s has %v\n%s", pod.Name, pod.Status.String(), f.lowerLog(pod))
			}
		}
		return equal(len(pods), count)
	})
	return pods
}

func has(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == kind && c.Status == corev1.ConditionTrue
	})
}

// below returns an upper pod's lower pod, or nil.
func (f *fixture) below(pod corev1.Pod) *corev1.Pod {
	f.t.Helper()
	options := metav1.ListOptions{LabelSelector: "provider.tandem.internal/upper-uid=" + string(pod.UID)}
	if pods := need(lower.Client.CoreV1().Pods(f.id).List(f.t.Context(), options))(f.t).Items; len(pods) > 0 {
		return &pods[0]
	}
	return nil
}

// lowerLog returns the end of the log of a container that has been restarted, which usually says why.
func (f *fixture) lowerLog(pod corev1.Pod) []byte {
	if containers := pod.Status.ContainerStatuses; len(containers) == 0 || containers[0].RestartCount == 0 {
		return nil
	}
	below := f.below(pod)
	if below == nil {
		return nil
	}
	log, _ := lower.Client.CoreV1().Pods(f.id).GetLogs(below.Name, &corev1.PodLogOptions{TailLines: new(int64(20))}).DoRaw(f.t.Context())
	return log
}

func (f *fixture) awaitGone(pod corev1.Pod) {
	f.t.Helper()
	harness.Eventually(f.t, "pod "+pod.Name+" to go", func() error {
		now, err := upper.Client.CoreV1().Pods(pod.Namespace).Get(f.t.Context(), pod.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && now.UID != pod.UID {
			return nil
		}
		return errors.Join(errors.New("it is still there"), err)
	})
}

// read returns a file on the disk of the upper claim "data".
func (f *fixture) read(name string) (string, error) {
	for _, disk := range storage.Disks(f.id) {
		claim, err := lower.Client.CoreV1().PersistentVolumeClaims(f.id).Get(f.t.Context(), disk.Claim.Name, metav1.GetOptions{})
		if err == nil && strings.Contains(fmt.Sprint(claim.Annotations), f.namespace) {
			data, err := os.ReadFile(filepath.Join(disk.Dir, name))
			return string(data), err
		}
	}
	return "", errors.New("the claim has no disk")
}

func (f *fixture) awaitFile(name, text string) {
	f.t.Helper()
	harness.Eventually(f.t, fmt.Sprintf("%q in the file %s", text, name), func() error {
		data, err := f.read(name)
		if err == nil && !strings.Contains(data, text) {
			err = fmt.Errorf("it has %q", data)
		}
		return err
	})
}
