package move_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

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

// The StatefulSet owns the claim, as with the retention policy whenDeleted: Delete.
func TestOwnerThatWentInTheGapDoesNotTakeTheClaimWithIt(t *testing.T) {
	f := setUp(t)
	was := f.seedSmall("waits")
	f.addStatefulSet(0, claimSpec("waits", "8Mi"))
	set, err := upper.Client.AppsV1().StatefulSets(f.namespace).Get(f.ctx, "db", metav1.GetOptions{})
	f.must(err)
	claims := upper.Client.CoreV1().PersistentVolumeClaims(f.namespace)
	other, err := claims.Create(f.ctx, &pvc{ObjectMeta: metav1.ObjectMeta{Name: "other"}, Spec: claimSpec("waits", "1Mi")},
		metav1.CreateOptions{})
	f.must(err)
	f.patchClaim(db, fmt.Sprintf(`{"metadata":{"ownerReferences":[{"apiVersion":"apps/v1","kind":"StatefulSet","name":"db","uid":%q},`+
		`{"apiVersion":"v1","kind":"PersistentVolumeClaim","name":"other","uid":%q}]}}`, set.UID, other.UID))
	f.killAfter(deleteClaim, hooks{})
	f.must(upper.Kubectl(f.ctx, "-n", f.namespace, "delete", "statefulset/db", "--cascade=orphan").Run())

	var created pvc
	result, err := f.move(hooks{config: func(_ *site, config *rest.Config) *rest.Config {
		config.ContentType = runtime.ContentTypeJSON
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return transport(func(req *http.Request) (*http.Response, error) {
				if stepOf(upper, req) == createClaim { // The garbage collector would soon hide a second owner.
					body, err := req.GetBody()
					if err != nil || json.NewDecoder(body).Decode(&created) != nil {
						t.Error("the claim cannot be read from its request")
					}
				}
				return next.RoundTrip(req)
			})
		})
		return config
	}})
	f.must(err)
	f.assertMoved(was, result)
	if owners := created.OwnerReferences; len(owners) != 1 || owners[0].UID != other.UID {
		t.Errorf("the claim was created with the owners %v", owners)
	}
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
