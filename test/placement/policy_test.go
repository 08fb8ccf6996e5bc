package placement

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

const placeholderKey = "tandem.internal/placeholder"

var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

// leastPlaceholder has only what the policy asks for.
func leastPlaceholder() *corev1.Pod {
	container := func(name string) []corev1.Container {
		return []corev1.Container{{Name: name, Image: "app", Command: []string{"/dev/null/placeholder"}}}
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "placeholder-db", Labels: map[string]string{placeholderKey: "edge"}},
		Spec: corev1.PodSpec{
			InitContainers: container("init"), Containers: container("app"), AutomountServiceAccountToken: new(false),
			ServiceAccountName: "default", ReadinessGates: []corev1.PodReadinessGate{{ConditionType: placeholderKey}},
			ImagePullSecrets: []corev1.LocalObjectReference{{Name: "registry"}},
			Volumes: []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"},
			}}},
		},
	}
}

func refusedByPolicy(err error, message string) error {
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "tandem-syncer-placeholders") || !strings.Contains(err.Error(), message) {
		return fmt.Errorf("got %q, want the policy to say %q", fmt.Sprint(err), message)
	}
	return nil
}

// policedPods returns the pods of a lower namespace without Pod Security, as the syncer and as an administrator.
func policedPods(f *fixture) (namespace string, asSyncer, asAdmin typedcorev1.PodInterface) {
	namespace = untracked.Namespace(f.T)
	asSyncer = need(kubernetes.NewForConfig(untracked.syncer))(f).CoreV1().Pods(namespace)
	f.await("the policy to be in force", func() error {
		_, err := asSyncer.Create(f.Context(), realPod(), dryRun)
		return refusedByPolicy(err, "only placeholders")
	})
	return namespace, asSyncer, untracked.Client.CoreV1().Pods(namespace)
}

func realPod() *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
}

var notPlaceholders = map[string]func(*corev1.Pod){
	"another name":      func(p *corev1.Pod) { p.Name = "db" },
	"no label":          func(p *corev1.Pod) { p.Labels = nil },
	"no readiness gate": func(p *corev1.Pod) { p.Spec.ReadinessGates = nil },
}

func TestSyncerMayCreateOnlyPlaceholders(t *testing.T) {
	f := setUp(t)
	_, asSyncer, asAdmin := policedPods(f)
	need(asSyncer.Create(f.Context(), leastPlaceholder(), dryRun))(f)

	type (
		pod       = corev1.Pod
		container = corev1.Container
	)
	withVolume := func(source corev1.VolumeSource) func(*pod) {
		return func(p *pod) {
			p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: "other", VolumeSource: source})
		}
	}
	secret, exec := corev1.LocalObjectReference{Name: "secret"}, &corev1.ExecAction{Command: []string{"true"}}
	probe := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: exec}}
	windows := &corev1.WindowsSecurityContextOptions{RunAsUserName: new("admin")}
	ofPods := map[string]map[string]func(*pod){
		"only placeholders": notPlaceholders,
		"no token": {
			"a token by default": func(p *pod) { p.Spec.AutomountServiceAccountToken = nil },
			"a token":            func(p *pod) { p.Spec.AutomountServiceAccountToken = new(true) },
			"an account":         func(p *pod) { p.Spec.ServiceAccountName = "other" },
		},
		"reads nothing": {
			"a Secret":    withVolume(corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "secret"}}),
			"a host path": withVolume(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}}),
			"a projected token": withVolume(corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
				Sources: []corev1.VolumeProjection{{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}}},
			}}),
		},
		"no access to a host": {
			"its network":     func(p *pod) { p.Spec.HostNetwork = true },
			"its processes":   func(p *pod) { p.Spec.HostPID = true },
			"its IPC":         func(p *pod) { p.Spec.HostIPC = true },
			"a node":          func(p *pod) { p.Spec.NodeName = lowerNodes[0] },
			"Windows options": func(p *pod) { p.Spec.SecurityContext = &corev1.PodSecurityContext{WindowsOptions: windows} },
			"a sysctl": func(p *pod) {
				p.Spec.SecurityContext = &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{{Name: "kernel.msgmax", Value: "1"}}}
			},
		},
		"runs nothing": {},
	}
	if untracked.Version.Minor() >= 34 { // Earlier servers drop the field.
		ofPods["no access to a host"]["a device"] = func(p *pod) {
			p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: new("gpu")}}
		}
	}
	for message, edits := range map[string]map[string]func(*container){
		"runs nothing": {
			"the image's command": func(c *container) { c.Command = nil },
			"another command":     func(c *container) { c.Command = []string{"true"} },
			"a longer command":    func(c *container) { c.Command = append(c.Command, "more") },
			"arguments":           func(c *container) { c.Args = []string{"more"} },
			"a hook":              func(c *container) { c.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: exec}} },
			"a startup probe":     func(c *container) { c.StartupProbe = probe },
			"a liveness probe":    func(c *container) { c.LivenessProbe = probe },
			"a readiness probe":   func(c *container) { c.ReadinessProbe = probe },
		},
		"reads nothing": {
			"a mount":        func(c *container) { c.VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}} },
			"a block device": func(c *container) { c.VolumeDevices = []corev1.VolumeDevice{{Name: "data", DevicePath: "/data"}} },
			"all of a Secret": func(c *container) {
				c.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: secret}}}
			},
			"a key of a Secret": func(c *container) {
				key := &corev1.SecretKeySelector{LocalObjectReference: secret, Key: "key"}
				c.Env = []corev1.EnvVar{{Name: "KEY", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: key}}}
			},
		},
		"no access to a host": {
			"a port":          func(c *container) { c.Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}} },
			"privileges":      func(c *container) { c.SecurityContext = &corev1.SecurityContext{Privileged: new(true)} },
			"Windows options": func(c *container) { c.SecurityContext = &corev1.SecurityContext{WindowsOptions: windows} },
			"a capability": func(c *container) {
				c.SecurityContext = &corev1.SecurityContext{Capabilities: &corev1.Capabilities{Add: []corev1.Capability{"SYS_ADMIN"}}}
			},
		},
	} {
		for name, edit := range edits {
			ofPods[message]["a container with "+name] = func(p *pod) { edit(&p.Spec.Containers[0]) }
			ofPods[message]["a sidecar with "+name] = func(p *pod) {
				p.Spec.InitContainers[0].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
				edit(&p.Spec.InitContainers[0])
			}
		}
	}
	for message, edits := range ofPods {
		for name, edit := range edits {
			p := leastPlaceholder()
			edit(p)
			_, err := asSyncer.Create(f.Context(), p, dryRun)
			f.check(name, refusedByPolicy(err, message))
			_, err = asAdmin.Create(f.Context(), p, dryRun)
			f.check(name+", from another account", err)
		}
	}
}

func TestSyncerMayDeleteOnlyPlaceholders(t *testing.T) {
	f := setUp(t)
	_, asSyncer, asAdmin := policedPods(f)
	for name, edit := range notPlaceholders {
		p := leastPlaceholder()
		edit(p)
		need(asAdmin.Create(f.Context(), p, metav1.CreateOptions{}))(f)
		f.check(name, refusedByPolicy(asSyncer.Delete(f.Context(), p.Name, metav1.DeleteOptions{}), "only placeholders"))
		f.must(asAdmin.Delete(f.Context(), p.Name, metav1.DeleteOptions{}))
	}
	p := need(asSyncer.Create(f.Context(), leastPlaceholder(), metav1.CreateOptions{}))(f)
	f.must(asSyncer.Delete(f.Context(), p.Name, metav1.DeleteOptions{}))
}

func TestPlaceholderOfAnEarlierReleaseIsDeletedAtTheStart(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, nil).withDefaults()
	_, _, asAdmin := policedPods(f)
	old := leastPlaceholder()
	old.Labels[placeholderKey], old.Annotations = l.options.Owner, map[string]string{"tandem.internal/upper-pod": f.id + "/db"}
	old.Spec.InitContainers, old.Spec.Containers[0].Command = nil, nil
	need(asAdmin.Create(f.Context(), old, metav1.CreateOptions{}))(f)
	l.start()
	f.await("the placeholder to go", func() error {
		return is(len(need(asAdmin.List(f.Context(), metav1.ListOptions{}))(f).Items), 0)
	})
}

func TestAccountRunsRealPodsOnlyWhereItMayPatchThem(t *testing.T) {
	f := setUp(t)
	namespace, granted, _ := policedPods(f)
	_, elsewhere, _ := policedPods(f)
	meta, rbac := metav1.ObjectMeta{Name: "provider"}, untracked.Client.RbacV1()
	need(rbac.Roles(namespace).Create(f.Context(), &rbacv1.Role{
		ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"patch"}}},
	}, metav1.CreateOptions{}))(f)
	need(rbac.RoleBindings(namespace).Create(f.Context(), &rbacv1.RoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: "tandem", Name: "syncer"}},
	}, metav1.CreateOptions{}))(f)
	f.await("a real pod to be admitted", func() error {
		_, err := granted.Create(f.Context(), realPod(), dryRun)
		return err
	})
	_, err := elsewhere.Create(f.Context(), realPod(), dryRun)
	f.check("in another namespace", refusedByPolicy(err, "only placeholders"))
}
