package e2e

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// awaitPermanent waits out passing errors, which informers that are behind can cause.
func (r *running) awaitPermanent(pod *corev1.Pod, text string) {
	r.t.Helper()
	harness.Eventually(r.t, "a permanent error with "+text, func() error {
		_, err := r.PreparePod(r.t.Context(), pod)
		switch {
		case err == nil:
			r.t.Fatalf("the pod was prepared, want an error with %q", text)
		case errors.Is(err, syncer.ErrPermanent) && strings.Contains(err.Error(), text):
			return nil
		}
		return err
	})
}

func TestPreparePodServesAPodThatSkippedTheScheduler(t *testing.T) {
	f := setUp(t, classes{waits, param(harness.ParamHold, harness.HoldProvisioning)})
	r := f.start()
	pod := f.up.newPod("app", "db")
	pod.Spec.NodeName, pod.Spec.Volumes[0].PersistentVolumeClaim.ReadOnly = f.id, true
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "scratch", VolumeSource: corev1.VolumeSource{
		Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: f.up.newClaim("").Spec}},
	}})
	pod = f.up.addPod(pod, "")
	original := pod.DeepCopy()
	if _, err := r.PreparePod(t.Context(), pod); err == nil || errors.Is(err, syncer.ErrPermanent) || !strings.Contains(err.Error(), "db does not exist yet") {
		t.Fatalf("a claim that does not exist yet gave %v, want a passing error", err)
	}

	f.up.addClaim("db")
	prepared := r.preparePod(pod)
	equal(t, "lower claim's phase", f.down.claim("db").Status.Phase, corev1.ClaimPending)
	equal(t, "node", prepared.Spec.NodeName, "")
	equal(t, "claim", *prepared.Spec.Volumes[0].PersistentVolumeClaim, corev1.PersistentVolumeClaimVolumeSource{ClaimName: "db", ReadOnly: true})
	equal(t, "ephemeral claim", prepared.Spec.Volumes[1].PersistentVolumeClaim.ClaimName, "app-scratch")
	equal(t, "the ephemeral source is gone", prepared.Spec.Volumes[1].Ephemeral, nil)
	equal(t, "the upper pod is unchanged", equality.Semantic.DeepEqual(pod, original), true)

	r.await("the upper claims to be bound", func(s syncer.Stats) bool { return s.Bound+s.BoundWithoutDisk == 2 })
	before := len(r.requests().Where(notInformer))
	equal(t, "the second answer is the same", equality.Semantic.DeepEqual(r.preparePod(pod), prepared), true)
	equal(t, "requests of a second call, which reads each claim", len(r.requests().Where(notInformer))-before, 2)

	lower.disks.Release(f.id)
	scratch := f.down.write("app-scratch")
	f.up.awaitBound("app-scratch")
	f.up.deletePod("app")
	scratch.awaitDestroyed()
	equal(t, "disks made", lower.disks.Made(f.id), 2)
}

func TestPreparePodRefusesClaimsThatLiveElsewhere(t *testing.T) {
	f := setUp(t, classes{upper: waits})
	_, options := f.second()
	r := f.start()
	f.startWith(upper.syncer, third.syncer, options)
	f.up.addClaim("theirs", selectedFor(options.Nodes[0]))
	f.up.addVolume(f.id, func(v *pv) { v.Spec.StorageClassName = f.id + "-native" })
	f.up.addClaim("native", ofClass(f.id+"-native"))
	f.up.addClaim("unmapped", ofClass("unmapped"))
	f.up.awaitBound("theirs")
	f.up.awaitBound("native")

	r.awaitPermanent(f.up.newPod("app", "theirs"), `lives in the lower cluster of "`+options.Owner+`"`)
	r.awaitPermanent(f.up.newPod("app", "missing", "native"), "Options.Projection")
	r.awaitPermanent(f.up.newPod("app", "unmapped"), `does not serve its class "unmapped"`)
	none(t, "writes", r.requests().Writes())
}

func (r *running) assertNotPrepared(pod *corev1.Pod) {
	r.t.Helper()
	if prepared, err := r.PreparePod(r.t.Context(), pod); err == nil {
		r.t.Fatalf("the pod gets lower claim %s", prepared.Spec.Volumes[0].PersistentVolumeClaim.ClaimName)
	}
}

func TestPreparePodGivesNoDiskBeforeTheBinderHasChosen(t *testing.T) {
	f := setUp(t, classes{})
	letBind := f.up.holdBinder()
	r := f.start()
	volumes := map[string]string{}
	for _, name := range []string{"late", "elsewhere", "deleted"} {
		volumes[name] = "pvc-" + string(f.up.addClaim(name).UID)
		f.down.awaitHolder(name)
		r.assertNotPrepared(f.up.newPod("app", name))
	}

	f.up.addVolume(f.id, func(v *pv) { v.Spec.ClaimRef = &corev1.ObjectReference{Namespace: f.id, Name: "elsewhere"} })
	f.up.patchClaim("elsewhere", `{"spec":{"volumeName":%q}}`, f.id)
	r.awaitPermanent(f.up.newPod("app", "elsewhere"), "Options.Projection")
	f.up.deleteVolume(volumes["deleted"])
	r.assertNotPrepared(f.up.newPod("app", "deleted"))

	letBind()
	f.up.label("late", "db") // This wakes the binder.
	equal(t, "lower claim", r.lowerName(f.up, "late"), "late")
	equal(t, "phase", f.up.claim("late").Status.Phase, corev1.ClaimBound)
}

func TestPreparePodGivesNoDiskOfAnEarlierClaim(t *testing.T) {
	f := setUp(t, classes{upper: retains})
	var gap watchGap
	r := f.startWith(gap.wrap(upper.syncer, "persistentvolumeclaims", "persistentvolumes"), lower.syncer, f.options)
	_, earlier := f.provision("db")
	r.awaitBound(1)
	gap.begin()
	f.up.deleteClaim("db")
	f.up.addClaim("db")
	r.assertNotPrepared(f.up.newPod("app", "db"))
	gap.end()
	equal(t, "the pod has the earlier disk", f.down.fileOf(r.lowerName(f.up, "db")).volume == earlier.volume, false)
}
