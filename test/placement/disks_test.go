package placement

import (
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/csidriver"
	"github.com/tandem/tandem/test/harness"
)

// In these tests a pod has one disk and cannot get its second. The first is never taken back.

const staysHere = "so the pod stays there"

// startWithFullClass starts the syncer with a second class, whose pool has no room until makeRoom is called.
func (l *link) startWithFullClass() (class string, makeRoom func()) {
	f := l.f
	f.Helper()
	class = f.id + "-full"
	f.addClass(upper, class, syncer.StandInDriver, nil)
	l.lower.disks.SetCapacity(class, 0)
	l.serve(class, map[string]string{harness.ParamPool: class})
	l.options.Patience = shortPatience
	l.start()
	f.await("the second class to be published", func() error { return is(len(l.published(class)), 1) })
	return class, func() { l.lower.disks.SetCapacity(class, 10*gi) }
}

func (l *link) checkNoDiskWasDestroyed() {
	l.f.Helper()
	l.f.check("disks that are left of those made", is(len(l.disks()), l.lower.disks.Made(l.f.id)))
}

func TestPodGetsItsReservedVolumeThoughAQuotaRefusesItsPlaceholder(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, nil)
	l.options.Patience, l.excused = shortPatience, []string{"create pods"}
	lift := l.limit(corev1.ResourcePods, "0")
	reserved := need(untracked.Client.CoreV1().PersistentVolumes().Create(f.Context(), &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: f.id},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: f.id, ClaimRef: &corev1.ObjectReference{Namespace: f.id, Name: "db"},
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Capacity:    corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: harness.Driver, VolumeHandle: f.id},
			},
		},
	}, metav1.CreateOptions{}))(f)
	dir := untracked.disks.Dir(reserved)
	f.must(os.Mkdir(dir, 0o700))
	f.must(os.WriteFile(filepath.Join(dir, "file"), []byte("reserved"), 0o600))
	l.start()
	f.addPodWithClaims("db", "db", "log")
	f.awaitEvent("log", "PlaceholderFailed", "exceeded quota")
	f.awaitEvent("log", "PlaceholderFailed", staysHere)

	lift()
	f.awaitScheduled("db", l)
	l.checkHolds("db", "reserved")
}

func TestFilledCloneIsBoundAndOutlivesItsSourceBesideAClaimThatFails(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, nil)
	full, makeRoom := l.startWithFullClass()
	l.addSource("source")
	f.addClaim("clone", cloneOf("source"))
	f.addClaim("log", ofClass(full))
	f.addPod("db", "clone", "log")
	f.awaitBound("clone")

	f.deleteClaim("source")
	f.await("the source's disk to go", func() error { return is(len(l.disks()), 1) })
	f.awaitEvent("log", "", staysHere)
	makeRoom()
	f.awaitScheduled("db", l)
	l.checkHolds("clone", "source")
}

func TestRetainedDirectorySurvivesANewClaimOfItsNameBesideOneThatFails(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, map[string]string{csidriver.ParamNamedAfterClaim: "true"})
	full, makeRoom := l.startWithFullClass()
	l.addSource("db")
	file, volume, volumes := l.fileOf("db"), f.volumeOf(upper, "db").Name, upper.Client.CoreV1().PersistentVolumes()
	retain := []byte(`{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	need(volumes.Patch(f.Context(), volume, types.MergePatchType, retain, metav1.PatchOptions{}))(f)
	f.deleteClaim("db")
	f.await("the lower claim to go", func() error { return is(len(f.claimsIn(untracked)), 0) })

	f.addClaim("db")
	f.addClaim("log", ofClass(full))
	f.addPod("db", "db", "log")
	f.awaitEvent("log", "", staysHere)
	makeRoom()
	f.awaitScheduled("db", l)
	f.check("the new claim's file", is(l.fileOf("db"), file))
	l.checkHolds("db", "db")
}

func TestPodRunsAfterARestartWhileItsSecondDiskFails(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, nil)
	l.setRoom(10 * gi)
	l.place(syncer.Placement{NodeSelector: map[string]string{"gpu": "true"}}) // The pool has that room on each node.
	full, makeRoom := l.startWithFullClass()
	f.addClaim("data", sized("6Gi"))
	f.addClaim("log", ofClass(full))
	f.addPod("db", "data", "log")
	f.await("the first disk", func() error { return is(len(l.disks()), 1) })
	l.crash()

	l.start()
	f.awaitEvent("log", "", staysHere)
	makeRoom()
	f.awaitScheduled("db", l)
	f.check("disks", is(len(l.disks()), 2))
	l.checkNoDiskWasDestroyed()
}
