package move

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/tandem/tandem/internal/filecopy"
	"github.com/tandem/tandem/syncer/internal/record"
)

const (
	containerName = "move"
	dataDir       = "/data"
	scratchDir    = "/scratch"
)

// access is what a pod may do to its disk.
type access bool

const (
	readOnly access = false
	writable access = true
)

// newPod describes a pod that mounts a lower claim and waits for commands. It is root, with what it takes to read and
// to own any file, which the baseline Pod Security level allows. It has no fsGroup, which would change the files.
func (r *run) newPod(in *lowerCluster, claim cache.ObjectName, a access) (*corev1.Pod, error) {
	capabilities := []corev1.Capability{"DAC_OVERRIDE"}
	if a == writable {
		capabilities = append(capabilities, "CHOWN", "FOWNER", "FSETID", "MKNOD", "SETFCAP")
	}
	container := corev1.Container{
		Name: containerName, Image: r.options.Image,
		Command: []string{"sh", "-c", "trap exit TERM; sleep 999999999 & wait"},
		VolumeMounts: []corev1.VolumeMount{
			{Name: "data", MountPath: dataDir, ReadOnly: a == readOnly}, {Name: "scratch", MountPath: scratchDir},
		},
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("64Mi"),
		}},
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: new(int64(0)), RunAsGroup: new(int64(0)), AllowPrivilegeEscalation: new(false),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: capabilities},
		},
	}
	disk := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace, GenerateName: "tandem-move-", Labels: map[string]string{keyMove: r.id()}},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{container},
			Volumes: []corev1.Volume{
				{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: disk}},
				{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
			},
			NodeSelector:  map[string]string{corev1.LabelOSStable: string(corev1.Linux)},
			RestartPolicy: corev1.RestartPolicyNever, AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			// Never zero, which would remove the pod while it may still write.
			TerminationGracePeriodSeconds: new(int64(1)),
		},
	}
	if in == r.source {
		// The old disk is where it is, and the nodes of a cluster that is being retired may be cordoned.
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
	return patched(pod, in.PodPatch)
}

func patched(pod *corev1.Pod, patch []byte) (*corev1.Pod, error) {
	if len(patch) == 0 {
		return pod, nil
	}
	text, _ := json.Marshal(pod) // API objects always marshal.
	text, err := strategicpatch.StrategicMergePatch(text, patch, pod)
	var result corev1.Pod
	if err == nil {
		err = json.Unmarshal(text, &result)
	}
	if err != nil {
		return nil, fmt.Errorf("%q is not a patch for a pod: %w", patch, err)
	}
	return &result, nil
}

// mount starts a pod on a lower claim, and returns the files that it sees.
func (r *run) mount(ctx context.Context, in *lowerCluster, claim record.ClaimID, a access) (filecopy.Tree, error) {
	pods := in.client.CoreV1().Pods(claim.Namespace)
	pod, err := r.newPod(in, claim.ObjectName(), a)
	if err == nil {
		pod, err = pods.Create(ctx, pod, metav1.CreateOptions{})
	}
	if err != nil {
		return filecopy.Tree{}, fmt.Errorf("%s: %w", in, err)
	}
	err = r.await(ctx, func() (string, error) {
		now, err := pods.Get(ctx, pod.Name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		// A pod knows its claim only by name. One that has been replaced, or handed back, has other data or none.
		if lower, err := in.claim(ctx, claim.ObjectName()); err != nil {
			return "", err
		} else if lower == nil || lower.UID != claim.UID || record.Terminating(lower) {
			return "", fmt.Errorf("lower claim %s was deleted", claim.ObjectName())
		}
		return startOf(now)
	})
	if err != nil {
		return filecopy.Tree{}, explained(ctx, fmt.Errorf("%s: %w", in, err), in.client, pod)
	}
	name, shell := fmt.Sprintf("the disk in %q", in.owner), podShell{in, pod}
	return filecopy.Tree{Name: name, Host: shell.String(), Dir: dataDir, Scratch: scratchDir, Exec: shell.exec}, nil
}

// startOf says what a pod still waits for, or why it will not run.
func startOf(pod *corev1.Pod) (waitsFor string, err error) {
	name := cache.MetaObjectToName(pod)
	for _, status := range pod.Status.ContainerStatuses {
		switch waiting := status.State.Waiting; {
		case status.Name != containerName:
		case status.State.Running != nil:
			return "", nil
		case status.State.Terminated != nil:
			return "", fmt.Errorf("pod %s has ended: check that image %s has a shell", name, status.Image)
		case waiting == nil:
		case waiting.Reason == "ImagePullBackOff", waiting.Reason == "InvalidImageName", waiting.Reason == "ErrImageNeverPull":
			return "", fmt.Errorf("pod %s cannot get image %s: choose another", name, status.Image)
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return "", fmt.Errorf("pod %s has failed: %s", name, pod.Status.Message)
	}
	return fmt.Sprintf("pod %s to start", name), nil
}

type podShell struct {
	in  *lowerCluster
	pod *corev1.Pod
}

// exec prefers SPDY for the two commands that carry the data. An API server passes that on as it is, and has to translate
// each message of a WebSocket. Some proxies carry only WebSockets, so a command that does nothing finds out first.
func (s podShell) exec(ctx context.Context, command []string, stdin io.Reader, stdout, stderr io.Writer) error {
	discard := remotecommand.StreamOptions{Stdout: io.Discard, Stderr: io.Discard}
	spdy := stdin != nil && s.stream(ctx, true, []string{"true"}, discard) == nil
	if err := s.stream(ctx, spdy, command, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: stderr}); err != nil {
		return fmt.Errorf("the stream of %s failed: %w", s, err)
	}
	return nil
}

func (s podShell) stream(ctx context.Context, spdy bool, command []string, streams remotecommand.StreamOptions) (err error) {
	options := &corev1.PodExecOptions{Container: containerName, Command: command, Stdin: streams.Stdin != nil, Stdout: true, Stderr: true}
	request := s.in.client.CoreV1().RESTClient().Get().Namespace(s.pod.Namespace).Resource("pods").Name(s.pod.Name)
	address := request.SubResource("exec").Timeout(0).VersionedParams(options, scheme.ParameterCodec).URL()
	var executor remotecommand.Executor
	if spdy {
		executor, err = remotecommand.NewSPDYExecutor(s.in.config, http.MethodPost, address)
	} else {
		executor, err = remotecommand.NewWebSocketExecutor(s.in.config, http.MethodGet, address.String())
	}
	if err != nil {
		return err
	}
	return executor.StreamWithContext(ctx, streams)
}

func (s podShell) String() string { return "pod " + cache.MetaObjectToName(s.pod).String() }

// unmount removes this move's pods beside a lower claim, whichever process made them, and waits until they are gone.
func (r *run) unmount(ctx context.Context, in *lowerCluster, claim record.ClaimID) error {
	if r.NewLower.UID == "" || r.Phase == verified {
		return nil // No pod is made before the new disk is on record, or after the copy is verified.
	}
	if err := r.connect(ctx, in); err != nil {
		return err
	}
	pods := in.client.CoreV1().Pods(claim.Namespace)
	return r.await(ctx, func() (waitsFor string, err error) {
		all, err := pods.List(ctx, metav1.ListOptions{LabelSelector: keyMove + "=" + r.id()})
		if err != nil {
			return "", fmt.Errorf("%s: %w", in, err)
		}
		for _, pod := range all.Items {
			waitsFor = fmt.Sprintf("pod %s to go, in %s", cache.MetaObjectToName(&pod), in)
			if record.Terminating(&pod) {
				continue
			}
			if err := r.renew(ctx); err != nil && !errors.Is(err, errLeaseGone) { // The pod may be a successor's.
				return "", err
			}
			if err := ignoreNotFound(pods.Delete(ctx, pod.Name, metav1.DeleteOptions{})); err != nil {
				return "", fmt.Errorf("%s: %w", in, err)
			}
		}
		return waitsFor, nil
	})
}
