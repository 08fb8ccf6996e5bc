package placement

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// These tests show that a placeholder is admitted and placed where its pod would be. Every lower namespace of a link enforces
// restricted Pod Security, and a test fails if the lower cluster forbids a placeholder.

func cpu(amount string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
}

// withCPU gives a pod a container for each amount.
func withCPU(amounts ...string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Spec.Containers = nil
		for i, amount := range amounts {
			p.Spec.Containers = append(p.Spec.Containers, corev1.Container{
				Name: fmt.Sprint("app-", i), Image: "app", Resources: corev1.ResourceRequirements{Requests: cpu(amount), Limits: cpu(amount)},
			})
		}
	}
}

// onTaintedNode has a pod ask for the node of addTaintedNode.
func (f *fixture) onTaintedNode(p *corev1.Pod) {
	p.Spec.NodeSelector["gpu"] = f.id
	p.Spec.Tolerations = []corev1.Toleration{{Key: f.id, Operator: corev1.TolerationOpExists}}
}

// addImmediateClass adds an upper class that binds at once, and is served from the fixture's lower class.
func (l *link) addImmediateClass() string {
	l.f.Helper()
	class := need(upper.Client.StorageV1().StorageClasses().Create(l.f.Context(), &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: l.f.id + "-now"}, Provisioner: syncer.StandInDriver,
	}, metav1.CreateOptions{}))(l.f)
	l.options.Classes[class.Name] = l.f.id
	return class.Name
}

// checkClonesAreFilled adds a clone with a pod, and then one without, for which the placeholder is bare.
func (l *link) checkClonesAreFilled(immediate string, edit func(*corev1.Pod)) {
	f := l.f
	f.Helper()
	f.addClaim("clone", cloneOf("source"))
	f.addEditedPod("db", edit, "clone")
	f.awaitScheduled("db", l)
	l.checkHolds("clone", "source")
	f.addClaim("backup", cloneOf("source"), ofClass(immediate))
	f.awaitBound("backup")
	l.checkHolds("backup", "source")
}

// awaitRefusal waits until the lower namespace refuses an edited pod that passes Pod Security.
func (l *link) awaitRefusal(text string, edit func(*corev1.Pod)) {
	l.f.Helper()
	p := realPod()
	edit(p)
	p.Spec.SecurityContext = &corev1.PodSecurityContext{
		RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	p.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
	l.f.await("a pod to be refused", func() error {
		if _, err := l.lower.Client.CoreV1().Pods(l.f.id).Create(l.f.Context(), p, dryRun); !strings.Contains(fmt.Sprint(err), text) {
			return fmt.Errorf("got %q, want %q", fmt.Sprint(err), text)
		}
		return nil
	})
}

func TestCommandHasTheDiskMadeOnTheNodeThatThePodSelects(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, nil)
	l.label("gpu", "true")
	harness.Run(t, harness.Build(t, "../../examples/syncer"),
		"--upper-kubeconfig", need(upper.WriteKubeconfig(upper.syncer))(f),
		"--lower-kubeconfig", need(untracked.WriteKubeconfig(untracked.syncer))(f),
		"--owner", l.node, "--node", l.node, "--class", f.id+"="+f.id, "--publish-capacity", "--placeholder-image=pause")
	f.addClaim("data")
	f.addEditedPod("db", func(p *corev1.Pod) {
		p.Spec.NodeSelector["gpu"], p.Spec.NodeSelector[corev1.LabelHostname] = "true", l.node
		// Without the selector, the other lower node would win.
		p.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0].Preference.MatchExpressions[0] =
			corev1.NodeSelectorRequirement{Key: "gpu", Operator: corev1.NodeSelectorOpDoesNotExist}
	}, "data")
	f.awaitScheduled("db", l)
	f.check("the disk's node", is(l.nodeOf("data"), "gpu"))
}

func TestPlaceholdersMeetAQuotaOnCPU(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, nil)
	immediate := l.addImmediateClass()
	l.start().addSource("source")
	l.limit(corev1.ResourceRequestsCPU, "4")
	l.awaitRefusal("must specify requests.cpu", func(*corev1.Pod) {})

	f.addClaim("empty")
	f.addEditedPod("empty", withCPU("1"), "empty")
	f.awaitScheduled("empty", l)
	l.checkClonesAreFilled(immediate, withCPU("1"))
}

func TestPlaceholdersMeetALimitRangeForEachContainer(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, nil).withDefaults()
	immediate := l.addImmediateClass()
	l.start().addSource("source")
	need(untracked.Client.CoreV1().LimitRanges(f.id).Create(f.Context(), &corev1.LimitRange{
		ObjectMeta: metav1.ObjectMeta{Name: "cpu"},
		Spec:       corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, Min: cpu("250m"), Max: cpu("2")}}},
	}, metav1.CreateOptions{}))(f)
	l.awaitRefusal("maximum cpu usage per Container", withCPU("4"))
	l.excused = []string{"create pods"} // The first requests of a bare placeholder are too small.
	l.checkClonesAreFilled(immediate, withCPU("2", "2"))
}

func TestPlaceholdersReachATaintedNode(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, nil)
	immediate := l.addImmediateClass()
	l.label("gpu", f.id)
	l.addTaintedNode()
	l.start()
	f.addClaim("source")
	f.addEditedPod("source", f.onTaintedNode, "source")
	f.awaitScheduled("source", l)
	l.write("source")
	l.checkClonesAreFilled(immediate, f.onTaintedNode)
	for _, disk := range l.disks() {
		f.check("the node of "+disk.Claim.Name, is(disk.Node, f.id))
	}
}

func TestPlaceholderOfAnUnrestrictedPodPassesPodSecurityAndThePolicy(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, nil).withDefaults()
	immediate := l.addImmediateClass()
	l.start().addSource("source")
	l.checkClonesAreFilled(immediate, func(p *corev1.Pod) {
		p.Spec.HostNetwork, p.Spec.ServiceAccountName = true, "db"
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{
			Name: "secret", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "db"}},
		})
		app := &p.Spec.Containers[0]
		app.Command, app.Args, app.SecurityContext = []string{"db"}, []string{"serve"}, &corev1.SecurityContext{RunAsUser: new(int64(0))}
		app.VolumeMounts = []corev1.VolumeMount{{Name: "clone", MountPath: "/data"}, {Name: "secret", MountPath: "/secret"}}
		app.LivenessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"ping"}}}}
		sidecar := *app
		sidecar.Name, sidecar.RestartPolicy = "sidecar", new(corev1.ContainerRestartPolicyAlways)
		p.Spec.InitContainers = []corev1.Container{sidecar}
	})
}

func TestPlaceholderIsAdmittedForAPodWhoseRulesHaveMatchLabelKeys(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, nil).start()
	f.addClaim("data")
	f.addEditedPod("db", func(p *corev1.Pod) {
		p.Labels = map[string]string{"app": "db", "revision": "1"}
		peers, keys := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}, []string{"revision"}
		p.Spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: corev1.LabelHostname, LabelSelector: peers, MatchLabelKeys: keys},
		}}
		p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{TopologyKey: corev1.LabelHostname, LabelSelector: peers, MatchLabelKeys: keys, MaxSkew: 1, WhenUnsatisfiable: corev1.ScheduleAnyway},
		}
	}, "data")
	f.awaitScheduled("db", l)
}

func TestPlaceholdersMeetAnImageRule(t *testing.T) {
	const allowed = "registry.example/"
	f := setUp(t)
	l := f.link(untracked, nil).withDefaults()
	immediate := l.addImmediateClass()
	l.start().addSource("source")
	harness.MutatingWebhook(t, untracked.Cluster, "pods", harness.InNamespace(f.id), func(p *corev1.Pod) error {
		if !strings.HasPrefix(p.Spec.Containers[0].Image, allowed) || len(p.Spec.ImagePullSecrets) == 0 && p.Labels["app"] == "db" {
			return fmt.Errorf("images come from %s", allowed)
		}
		return nil
	})
	f.addClaim("clone", cloneOf("source"))
	f.addEditedPod("db", func(p *corev1.Pod) {
		p.Labels, p.Spec.ImagePullSecrets = map[string]string{"app": "db"}, []corev1.LocalObjectReference{{Name: "registry"}}
		p.Spec.Containers[0].Image = allowed + "db:1"
	}, "clone")
	f.awaitScheduled("db", l)

	t.Log("Without a pod there is no image to take, so the claim waits until one is named.")
	l.stop()
	l.options.Patience, l.excused = shortPatience, []string{"create pods"}
	l.start()
	f.addClaim("backup", cloneOf("source"), ofClass(immediate))
	f.awaitEvent("backup", "PlaceholderFailed", "images come from")
	l.stop()
	l.options.Placeholder = &syncer.PlaceholderOptions{Image: allowed + "pause:1", DataSourcesOnly: true}
	l.start()
	f.awaitBound("backup")
	l.checkHolds("backup", "source")
}

func TestPlaceholderWaitsForTheNodeThatAnAutoscalerHasPromised(t *testing.T) {
	f := setUp(t)
	growing, other := f.link(untracked, nil), f.link(tracked, nil)
	other.place(syncer.Placement{})
	for _, l := range []*link{growing, other} {
		l.label("gpu", f.id)
		l.start()
	}
	f.addClaim("promised")
	f.addEditedPod("promised", f.onTaintedNode, "promised")
	placeholder := growing.awaitPlaceholder()
	need(untracked.Client.CoreV1().Events(f.id).Create(f.Context(), &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: "scale-up"},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: f.id, Name: placeholder.Name, UID: placeholder.UID},
		Type:           corev1.EventTypeNormal, Reason: "TriggeredScaleUp", Source: corev1.EventSource{Component: "cluster-autoscaler"},
	}, metav1.CreateOptions{}))(f)

	t.Log("A later pod, which is promised nothing, runs out of patience.")
	f.addClaim("later")
	f.addEditedPod("later", f.onTaintedNode, "later")
	f.awaitScheduled("later", other)
	f.check("the placeholder that is left", is(growing.awaitPlaceholder().UID, placeholder.UID))

	growing.addTaintedNode()
	f.awaitScheduled("promised", growing)
	f.check("the disk's node", is(growing.nodeOf("promised"), f.id))
}
