package move_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/inspect"
	"github.com/tandem/tandem/syncer/move"
	"github.com/tandem/tandem/test/harness"
)

type (
	pvc = corev1.PersistentVolumeClaim
	pv  = corev1.PersistentVolume
)

const (
	// db is the name that the StatefulSet db gives its first claim.
	db      = "data-db-0"
	gateKey = "tandem.internal/moving"
	retain  = corev1.PersistentVolumeReclaimRetain
	destroy = corev1.PersistentVolumeReclaimDelete
)

// fixture is one test's upper namespace.
type fixture struct {
	testing.TB
	ctx       context.Context
	namespace string
}

func setUp(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t, "test-")
}

func newFixture(t testing.TB, prefix string) *fixture {
	harness.RequireNode(t)
	f := &fixture{TB: t, ctx: t.Context()}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: prefix}}
	namespace, err := upper.Client.CoreV1().Namespaces().Create(f.ctx, namespace, metav1.CreateOptions{})
	f.must(err)
	f.namespace = namespace.Name
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) refused(err error, want ...string) {
	f.Helper()
	for _, text := range want {
		if err == nil || !strings.Contains(err.Error(), text) {
			f.Fatalf("got error %v, want one with %q", err, text)
		}
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (f *fixture) name(claim string) cache.ObjectName { return cache.NewObjectName(f.namespace, claim) }

func claimSpec(class, size string) corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}},
	}
}

// original is a claim as it was before its move.
type original struct {
	claim  *pvc
	policy corev1.PersistentVolumeReclaimPolicy
	files  string
}

// addClaim makes a claim in east.
func (f *fixture) addClaim(name string, spec corev1.PersistentVolumeClaimSpec) {
	f.Helper()
	_, err := upper.Client.CoreV1().PersistentVolumeClaims(f.namespace).Create(f.ctx, &pvc{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{"app": "db", "team": "shop"},
		Annotations: map[string]string{"note": "kept", "volume.kubernetes.io/selected-node": east.virtualNode()},
	}}, metav1.CreateOptions{})
	f.must(err)
}

// seed makes a claim in east, and runs a script on its disk.
func (f *fixture) seed(name string, spec corev1.PersistentVolumeClaimSpec, script string) original {
	f.Helper()
	f.addClaim(name, spec)
	dir := f.diskOf(name, east)
	f.onNode(east, dir, script)
	return original{f.claim(name), f.volumeOf(name).Spec.PersistentVolumeReclaimPolicy, f.filesIn(east, dir)}
}

func (f *fixture) seedSmall(class string) original {
	f.Helper()
	return f.seed(db, claimSpec(class, "8Mi"), "mkdir dir; echo $$ >dir/file; seq 10000 >rows")
}

func (f *fixture) claim(name string) *pvc {
	f.Helper()
	claim, err := upper.Client.CoreV1().PersistentVolumeClaims(f.namespace).Get(f.ctx, name, metav1.GetOptions{})
	f.must(err)
	return claim
}

func (f *fixture) patchClaim(name, patch string) {
	f.Helper()
	claims := upper.Client.CoreV1().PersistentVolumeClaims(f.namespace)
	_, err := claims.Patch(f.ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	f.must(err)
}

func (f *fixture) volume(name string) *pv {
	f.Helper()
	volume, err := upper.Client.CoreV1().PersistentVolumes().Get(f.ctx, name, metav1.GetOptions{})
	f.must(err)
	return volume
}

func (f *fixture) volumeOf(claim string) *pv {
	f.Helper()
	return f.volume(f.claim(claim).Spec.VolumeName)
}

func newPod(namespace, name, claim string) *corev1.Pod {
	disk := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.PodSpec{
			Volumes: []corev1.Volume{{Name: "data", VolumeSource: disk}},
			Containers: []corev1.Container{{
				Name: "app", Image: harness.ShellImage, Command: []string{"sh", "-c", "trap exit TERM; sleep 1d & wait"},
				VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}},
			}},
			TerminationGracePeriodSeconds: new(int64(0)), // No kubelet upstairs would finish its deletion.
		},
	}
}

func (f *fixture) addPod(in *site, pod *corev1.Pod) *corev1.Pod {
	f.Helper()
	pod, err := in.Client.CoreV1().Pods(pod.Namespace).Create(f.ctx, pod, metav1.CreateOptions{})
	f.must(err)
	return pod
}

func (f *fixture) awaitPod(in *site, namespace, name string, ready func(*corev1.Pod) bool) (pod *corev1.Pod) {
	f.Helper()
	harness.Eventually(f, "pod "+name, func() (err error) {
		if pod, err = in.Client.CoreV1().Pods(namespace).Get(f.ctx, name, metav1.GetOptions{}); err == nil && !ready(pod) {
			err = fmt.Errorf("it is on node %q, with %+v", pod.Spec.NodeName, pod.Status)
		}
		return err
	})
	return pod
}

// prepare waits until a site's syncer gives a pod its disk.
func (f *fixture) prepare(in *site, pod *corev1.Pod) (lower *corev1.Pod) {
	f.Helper()
	harness.Eventually(f, "a pod to be given its disk in "+in.name, func() (err error) {
		lower, err = in.syncer.PreparePod(f.ctx, pod)
		return err
	})
	return lower
}

// run does what a provider does with an upper pod.
func (f *fixture) run(in *site, pod *corev1.Pod) *corev1.Pod {
	f.Helper()
	lower := f.prepare(in, pod)
	lower.ObjectMeta = metav1.ObjectMeta{Namespace: lower.Namespace, Name: lower.Name}
	f.addPod(in, lower)
	return f.awaitPod(in, lower.Namespace, lower.Name, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
}

// diskOf returns the node's path of the disk that a pod would get for a claim.
func (f *fixture) diskOf(claim string, in *site) (dir string) {
	f.Helper()
	pod := f.prepare(in, newPod(f.namespace, "probe", claim))
	harness.Eventually(f, "the lower claim's disk", func() error {
		name := pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName
		lower, err := in.Client.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(f.ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, disk := range in.disks.Disks(pod.Namespace) {
			if disk.Volume == lower.Spec.VolumeName && lower.Status.Phase == corev1.ClaimBound {
				dir = pathOnNode(disk)
			}
		}
		claims, err := inspect.Claims(f.ctx, syncer.Cluster{Client: upper.Client}, f.namespace)
		if dir == "" || !slices.ContainsFunc(claims, func(c inspect.Claim) bool { return c.Name == claim && c.State == inspect.Bound }) {
			return cmp.Or(err, errors.New("it has none on record"))
		}
		return nil
	})
	return dir
}

func pathOnNode(disk harness.Disk) string { return "/var/lib/disks/" + filepath.Base(disk.Dir) }

func (f *fixture) disksIn(in *site) []harness.Disk {
	return in.disks.Disks(in.mapNamespace(f.namespace))
}

func (f *fixture) onNode(in *site, dir, script string) string {
	f.Helper()
	output, err := in.node.Run(f.ctx, "bash", "-ec", `cd "$1"; `+script, "bash", dir)
	f.must(err)
	return output
}

// filesIn describes a disk with other tools than the move's own: to the nanosecond, and with each file's blocks.
func (f *fixture) filesIn(in *site, dir string) string {
	f.Helper()
	return f.onNode(in, dir, `export LC_ALL=C; shopt -s globstar dotglob nullglob
		for p in . **; do
			if [[ -S $p ]]; then continue; elif [[ -d $p && ! -L $p ]]; then stat -c '%N %A %u %g %y' -- "$p"; continue; fi
			stat -c '%N %A %u %g %y %h %s %b' -- "$p"
			if [[ -f $p && ! -L $p ]]; then cksum <"$p"; fi
		done`)
}

// hooks change how a test's mover works.
type hooks struct {
	progress func(move.Progress)
	// config changes the connection to a cluster.
	config func(*site, *rest.Config) *rest.Config
}

// on returns hooks that do something as a stage first begins.
func on(stage move.Stage, do func()) hooks {
	done := false
	return hooks{progress: func(p move.Progress) {
		if p.Stage == stage && !done {
			done = true
			do()
		}
	}}
}

func (f *fixture) mover(h hooks) *move.Mover {
	f.Helper()
	configOf := func(s *site) *rest.Config {
		if h.config == nil {
			return s.asMover
		}
		return h.config(s, rest.CopyConfig(s.asMover))
	}
	lower := move.Lower{Config: func(owner string) (*rest.Config, error) {
		return configOf(map[string]*site{"east": east, "west": west}[owner]), nil
	}}
	mover, err := move.New(kubernetes.NewForConfigOrDie(configOf(upper)), move.Options{
		Source: lower, Target: lower, Image: harness.ShellImage, Patience: harness.Patience, Progress: h.progress,
	})
	f.must(err)
	return mover
}

func (f *fixture) move(h hooks) (move.Result, error) {
	return f.mover(h).Move(f.ctx, f.name(db), "west")
}

// assertServes checks that a claim is as it was, and that its pods get its files in a site.
func (f *fixture) assertServes(in *site, was original) {
	f.Helper()
	name := was.claim.Name
	equal(f, "the files", f.filesIn(in, f.diskOf(name, in)), was.files)
	claim, volume := f.claim(name), f.volumeOf(name)
	if !maps.Equal(claim.Labels, was.claim.Labels) || claim.Annotations["note"] != "kept" {
		f.Errorf("the claim has labels %v and annotations %v", claim.Labels, claim.Annotations)
	}
	equal(f, "the volume's owner", volume.Labels["tandem.internal/owner"], in.name)
	equal(f, "the volume's policy", volume.Spec.PersistentVolumeReclaimPolicy, was.policy)
	equal(f, "the note of its former policy", f.volume(was.claim.Spec.VolumeName).Annotations["tandem.internal/policy-before-move"], "")
}

// assertMoved also checks that the old disk is kept as it was.
func (f *fixture) assertMoved(was original, result move.Result) {
	f.Helper()
	equal(f, "the result", result, move.Result{Owner: "west", Kept: was.claim.Spec.VolumeName, KeptFor: was.claim.UID})
	f.assertServes(west, was)
	f.awaitTidy(1)
	f.assertOldDiskIntact(was)
	old := f.volume(was.claim.Spec.VolumeName)
	equal(f, "the old volume's policy", old.Spec.PersistentVolumeReclaimPolicy, retain)
	equal(f, "the old volume's claim", old.Spec.ClaimRef.UID, was.claim.UID)
}

func (f *fixture) assertUndone(was original) {
	f.Helper()
	f.assertServes(east, was)
	f.awaitTidy(0)
}

func (f *fixture) assertOldDiskIntact(was original) {
	f.Helper()
	disks := f.disksIn(east)
	if len(disks) != 1 {
		f.Fatalf("east has the disks %v", disks)
	}
	equal(f, "the old disk's files", f.filesIn(east, pathOnNode(disks[0])), was.files)
}

// awaitTidy waits until nothing is left of a move but so many disks in west.
func (f *fixture) awaitTidy(disks int) {
	f.Helper()
	harness.Eventually(f, "what the move made to go", func() error {
		var left []string
		for _, s := range []*site{upper, east, west} {
			core, namespace := s.Client.CoreV1(), s.mapNamespace(f.namespace)
			pods, podsErr := core.Pods(namespace).List(f.ctx, metav1.ListOptions{})
			claims, claimsErr := core.PersistentVolumeClaims(namespace).List(f.ctx, metav1.ListOptions{})
			leases, leasesErr := s.Client.CoordinationV1().Leases(namespace).List(f.ctx, metav1.ListOptions{})
			f.must(errors.Join(podsErr, claimsErr, leasesErr))
			left = slices.Concat(left, namesOfAMove(s, pods.Items), namesOfAMove(s, claims.Items), namesOfAMove(s, leases.Items))
		}
		if len(left) > 0 || len(f.disksIn(west)) != disks {
			return fmt.Errorf("there are %v, and in west the disks %v", left, f.disksIn(west))
		}
		return nil
	})
}

func namesOfAMove[T any, P interface {
	*T
	metav1.Object
}](in *site, items []T) (names []string) {
	for i := range items {
		if name := P(&items[i]).GetName(); strings.HasPrefix(name, "tandem-move-") {
			names = append(names, fmt.Sprintf("%T %s in %s", items[i], name, in.name))
		}
	}
	return names
}
