package move_test

import (
	"errors"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer/move"
	"github.com/tandem/tandem/test/harness"
)

func (f *fixture) addStatefulSet(replicas int32, spec corev1.PersistentVolumeClaimSpec) {
	f.Helper()
	labels, pod := map[string]string{"app": "db"}, newPod("", "", "").Spec
	pod.Volumes = nil
	_, err := upper.Client.AppsV1().StatefulSets(f.namespace).Create(f.ctx, &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "db"},
		Spec: appsv1.StatefulSetSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template:             corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod},
			VolumeClaimTemplates: []pvc{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: spec}},
		},
	}, metav1.CreateOptions{})
	f.must(err)
}

func (f *fixture) awaitScheduled(pod string, to *site) *corev1.Pod {
	f.Helper()
	return f.awaitPod(upper, f.namespace, pod, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == to.virtualNode() })
}

func (f *fixture) assertGetsNeitherDisk(pod *corev1.Pod) {
	f.Helper()
	for _, s := range []*site{east, west} {
		_, err := s.syncer.PreparePod(f.ctx, pod)
		f.refused(err, `is being moved to "west"`)
	}
}

func TestStatefulSetThatComesBackGetsNoDiskUntilItMakesTheClaimAgain(t *testing.T) {
	t.Parallel()
	for class, tooLate := range map[string]bool{"waits": false, "immediate": true} {
		t.Run(class, func(t *testing.T) {
			f := setUp(t)
			was := f.seedSmall(class)
			f.killAfter("upper DELETE pods", on(move.Copying, func() {
				f.addStatefulSet(1, claimSpec(class, "1Mi"))
				f.assertGetsNeitherDisk(f.awaitScheduled("db-0", east))
			}))
			f.awaitScheduled("db-0", west)
			equal(t, "the files", f.filesIn(west, f.diskOf(db, west)), was.files)

			if tooLate {
				_, err := f.aborting(f.ctx, f.mover(hooks{}))
				f.refused(err, "the move was finished")
			}
			result, err := f.move(hooks{})
			f.must(err)
			f.assertMoved(was, result)
			equal(t, "disks made", east.disks.Made(f.namespace)+west.disks.Made(f.namespace), 2)
		})
	}
}

func TestPodThatNobodyWouldMakeAgainStopsTheSwitch(t *testing.T) {
	f := setUp(t)
	was := f.seedSmall("waits")
	_, err := f.move(on(move.Copying, func() {
		f.addPod(upper, newPod(f.namespace, "bare", db))
		f.awaitScheduled("bare", east)
	}))
	f.refused(err, "pod bare has come to use claim")
	equal(t, "unfinished", errors.Is(err, move.ErrUnfinished), true)
	f.assertGetsNeitherDisk(f.awaitScheduled("bare", east))

	f.must(upper.Client.CoreV1().Pods(f.namespace).Delete(f.ctx, "bare", metav1.DeleteOptions{}))
	result, err := f.move(on(move.Copying, func() { t.Error("the data is copied again") }))
	f.must(err)
	f.assertMoved(was, result)
}

func TestPodThatSlipsInAheadOfTheGateStopsTheMove(t *testing.T) {
	f := setUp(t)
	arrive := func() { f.prepare(east, f.addPod(upper, newPod(f.namespace, "quick", db))) }
	f.assertFailsAndIsUndone(f.seedSmall("waits"), on(move.Preparing, arrive), "pod quick uses claim")
}

func TestClaimThatGrowsMeanwhileIsNotGivenTheSmallerDisk(t *testing.T) {
	f := setUp(t)
	was := f.seedSmall("waits")
	_, err := f.move(on(move.Copying, func() { f.patchClaim(db, `{"spec":{"resources":{"requests":{"storage":"16Mi"}}}}`) }))
	f.refused(err, "has been resized")
	_, err = f.aborting(f.ctx, f.mover(hooks{}))
	f.must(err)
	f.assertUndone(was)
}

// addOwner gives the claim to a StatefulSet, as the retention policy whenDeleted: Delete does.
func (f *fixture) addOwner() {
	f.Helper()
	f.addStatefulSet(0, claimSpec("waits", "1Mi"))
	set, err := upper.Client.AppsV1().StatefulSets(f.namespace).Get(f.ctx, "db", metav1.GetOptions{})
	f.must(err)
	f.patchClaim(db, `{"metadata":{"ownerReferences":[{"apiVersion":"apps/v1","kind":"StatefulSet","name":"db",`+
		`"uid":"`+string(set.UID)+`"}]}}`)
}

func TestOwnerThatWentInTheGapDoesNotTakeTheClaimWithIt(t *testing.T) {
	f := setUp(t)
	was := f.seedSmall("waits")
	f.addOwner()
	f.killAfter(deleteClaim, hooks{})
	f.must(upper.Kubectl(f.ctx, "-n", f.namespace, "delete", "statefulset/db", "--cascade=orphan").Run())

	result, err := f.move(hooks{})
	f.must(err)
	f.assertMoved(was, result)
	equal(t, "the claim's owners", len(f.claim(db).OwnerReferences), 0)
}

// The resumed move has reserved the volume again, so it looks as it did before it had a claim.
func TestAbortKeepsANewDiskThatHasBeenInService(t *testing.T) {
	f := setUp(t)
	was := f.seedSmall("waits")
	f.killAfter(createClaim, hooks{})
	dir, volume := f.diskOf(db, west), f.claim(db).Spec.VolumeName
	f.onNode(west, dir, "echo later >rows")
	files := f.filesIn(west, dir)
	harness.Eventually(t, "the volume to record its claim", func() error {
		if stored := f.volume(volume).Annotations["tandem.internal/record"]; !strings.Contains(stored, string(f.claim(db).UID)) {
			return errors.New(stored)
		}
		return nil
	})
	f.must(upper.Kubectl(f.ctx, "-n", f.namespace, "delete", "pvc/"+db).Run())
	f.must(upper.Kubectl(f.ctx, "wait", "pv/"+volume, "--for=jsonpath={.status.phase}=Released", "--timeout=90s").Run())
	f.killAfter("upper PATCH persistentvolumes claimRef", hooks{})

	result, err := f.aborting(f.ctx, f.mover(hooks{}))
	f.must(err)
	f.assertKeptBesideTheOldDisk(was, result, files)
}
