package e2e

// The migration of clones that an earlier release left Bound and unfilled. That release itself makes them.

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// unfilled is the claim db and its clone, which is Bound and waits for a pod. No placeholder is scheduled until letFill.
type unfilled struct {
	*fixture
	old *harness.Process
	// late is the clone's class. source and clone are the upper volumes.
	late, source, clone string
	data                file
}

func setUpUnfilled(t *testing.T, release string, flags ...string) *unfilled {
	u := &unfilled{fixture: setUp(t, classes{})}
	u.late = u.addClasses("late", classes{lower: waits})
	u.down.holdPlaceholders()
	u.old = u.commandAt(release, flags...)
	u.source, u.data = u.provision("db")
	u.clone = u.addClone("clone")
	return u
}

func (u *unfilled) addClone(name string) (volume string) {
	u.Helper()
	u.up.addClaim(name, ofClass(u.late), cloneOf("db"))
	volume = u.up.awaitBound(name).Spec.VolumeName
	u.down.awaitHolder(name)
	equal(u, "the disk of "+name, u.down.claim(name).Spec.VolumeName, "")
	return volume
}

// upgrade returns once the present release has migrated the records.
func (u *unfilled) upgrade() *running {
	u.Helper()
	u.old.Kill()
	r := u.start()
	r.awaitQuiet()
	return r
}

// misfill has the lower clone get a free volume, as its first pod would. It returns that volume's data.
func (u *unfilled) misfill() (wrong file) {
	u.Helper()
	wrong = u.down.addUsedVolume(u.late, "")
	u.down.addPod(u.down.newPod("app", "clone"), "")
	u.down.assertHolds("clone", wrong)
	u.down.deletePod("app")
	return wrong
}

// setUpMisfilled leaves the clone with a free volume that an earlier release has seen, and the present one running.
func setUpMisfilled(t *testing.T) (u *unfilled, r *running, wrong file) {
	u = setUpUnfilled(t, unfilledRelease)
	wrong = u.misfill()
	u.up.awaitEvent("clone", "VolumeLost", "was not filled from its data source")
	return u, u.upgrade(), wrong
}

// releaseSource deletes the claim db, and fails unless its disk is kept.
func (u *unfilled) releaseSource(r *running) {
	u.Helper()
	u.up.deleteClaim("db")
	u.awaitSourceKept(r)
}

func (u *unfilled) awaitSourceKept(r *running) {
	u.Helper()
	r.await("the source to wait", func(s syncer.Stats) bool { return s.Releasing == 1 || u.data.check() != nil })
	r.awaitQuiet()
	u.data.assertIntact()
}

// assertPodGetsTheData lets the clone be filled, and reads the disk that a pod of it gets.
func (u *unfilled) assertPodGetsTheData(r *running, up side) {
	u.Helper()
	u.down.letFill("clone")
	u.down.assertHolds(r.lowerName(up, "clone"), u.data)
}

func (u *unfilled) awaitSourceGone() {
	u.Helper()
	u.data.awaitDestroyed()
	u.up.awaitNoVolume(u.source)
}

// bindAgain gives a Released volume to a new claim.
func (f *fixture) bindAgain(volume, claim string, edits ...func(*pvc)) {
	f.Helper()
	f.up.patchVolume(volume, `{"spec":{"claimRef":{"name":%q,"uid":null,"resourceVersion":null}}}`, claim)
	f.up.addClaim(claim, append(edits, toVolume(volume))...)
	f.up.awaitBound(claim)
}

func fromEachRelease(t *testing.T, test func(t *testing.T, release string)) {
	t.Parallel()
	for name, release := range map[string]string{"format 1": formatV1Release, "format 2": unfilledRelease} {
		t.Run(name, func(t *testing.T) { test(t, release) })
	}
}

func TestUnfilledCloneIsFilledAtTheUpgradeThoughAFreeVolumeFits(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, release string) {
		u := setUpUnfilled(t, release)
		strangers := u.down.addUsedVolume(u.late, "")
		r := u.upgrade()
		r.assertTransient(u.up.newPod("app", "clone"))
		u.up.addClaim("second", ofClass(u.late), cloneOf("clone"))
		r.await("the clone's clone to wait", func(s syncer.Stats) bool { return s.Pending == 1 })
		u.assertPending("second")

		u.assertPodGetsTheData(r, u.up)
		u.down.letFill("second")
		u.awaitFilled("second", u.data)
		u.down.awaitPlaceholders(0)
		u.up.deleteClaim("db")
		u.awaitSourceGone()
		equal(t, "the free volume", u.down.volume(strangers.volume).Status.Phase, corev1.VolumeAvailable)
	})
}

func TestSourceThatWasDeletedBeforeTheUpgradeGoesOnceItsCloneIsFilled(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, release string) {
		u := setUpUnfilled(t, release)
		if release == formatV1Release {
			u.old.Kill() // It would destroy the source.
		}
		u.up.deleteClaim("db")
		if u.up.awaitPhase(u.source, corev1.VolumeReleased); release == unfilledRelease {
			u.up.awaitVolumeEvent(u.source, "WaitingForLowerCluster", "clone")
		}
		r := u.upgrade()
		u.down.assertKeeps("db", u.data)
		u.assertPodGetsTheData(r, u.up)
		if release == unfilledRelease {
			u.awaitSourceGone()
			return
		}
		// Nothing in format version 1 proves that the Released volume is the one that the lower claim was made for.
		r.awaitOrphans(1)
		u.down.assertKeeps("db", u.data)
	})
}

func TestSourceThatIsDeletedAfterTheUpgradeGoesOnceItsCloneIsFilled(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, release string) {
		u := setUpUnfilled(t, release)
		r := u.upgrade()
		u.releaseSource(r)
		u.up.addClaim("db")
		u.up.awaitBound("db")
		successor := u.down.write(r.lowerName(u.up, "db"))
		u.down.assertKeeps("db", u.data)
		u.down.deleteClaim("clone") // It is made again, from the same source.

		u.assertPodGetsTheData(r, u.up)
		u.awaitSourceGone()
		r.awaitBound(2)
		u.down.assertKeeps(r.lowerName(u.up, "db"), successor)
	})
}

func TestRetainedSourceKeepsItsLowerClaimUntilItsCloneIsFilled(t *testing.T) {
	u := setUpUnfilled(t, unfilledRelease)
	r := u.upgrade()
	u.up.setPolicy(u.source, retain)
	u.releaseSource(r)
	u.down.assertKeeps("db", u.data)
	u.assertPodGetsTheData(r, u.up)
	u.down.awaitNoClaim("db")
	r.awaitRetained(1)
	u.data.assertIntact()
}

func TestSourceGoesWithItsLastUnfilledClone(t *testing.T) {
	u := setUpUnfilled(t, unfilledRelease)
	u.addClone("second")
	r := u.upgrade()
	u.releaseSource(r)
	u.up.deleteClaim("clone")
	u.down.awaitNoClaim("clone")
	u.awaitSourceKept(r)
	u.down.assertKeeps("db", u.data)
	u.up.deleteClaim("second")
	u.awaitSourceGone()
}

func TestUnfilledCloneThatWasRetainedAndReleasedKeepsItsSourceForItsNextClaim(t *testing.T) {
	u := setUpUnfilled(t, unfilledRelease)
	u.up.setPolicy(u.clone, retain)
	u.up.deleteClaim("clone")
	u.down.awaitNoClaim("clone")
	r := u.upgrade()
	u.releaseSource(r)
	u.up.awaitVolumeEvent(u.source, "WaitingForLowerCluster", "stays until volume "+u.clone+" is filled")

	u.bindAgain(u.clone, "empty", ofClass(u.late))
	u.up.awaitEvent("empty", "VolumeLost", "that data source")
	r.assertNotPrepared(u.up.newPod("app", "empty"))
	u.up.deleteClaim("empty")
	u.bindAgain(u.clone, "clone", ofClass(u.late), cloneOf("db"))
	u.assertPodGetsTheData(r, u.up)
	u.awaitSourceGone()
}

func TestUnfilledCloneThatIsRetainedAndReleasedDuringTheUpgradeIsFilled(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, release string) {
		u := setUpUnfilled(t, release)
		u.old.Kill()
		u.up.setPolicy(u.clone, retain)
		u.up.deleteClaim("clone")
		r := u.upgrade()
		u.releaseSource(r)
		u.down.letFill("clone")
		u.awaitSourceGone()
		u.bindAgain(u.clone, "again", ofClass(u.late))
		u.down.assertHolds(r.lowerName(u.up, "again"), u.data)
	})
}

func TestUnfilledCloneWhoseLowerClaimIsDeletedDuringTheUpgradeIsFilled(t *testing.T) {
	u := setUpUnfilled(t, unfilledRelease)
	u.old.Kill()
	deleted := u.down.requestDeletion("clone")
	u.up.deleteClaim("db")
	r := u.upgrade()
	u.down.awaitClaim("clone", "to be made again", func(c *pvc) bool { return c.UID != deleted.UID })
	u.assertPodGetsTheData(r, u.up)
	u.awaitSourceGone()
}

// Format version 1 had no finalizer, and named the source on the lower claim alone.
func TestUnfilledCloneWhoseLowerClaimVanishedIsLostAndGetsNoEmptyDisk(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, release string) {
		u := setUpUnfilled(t, release)
		u.old.Kill()
		u.down.patchClaim("clone", `{"metadata":{"finalizers":null}}`)
		u.down.deleteClaim("clone")
		r := u.upgrade()
		r.awaitPermanent(u.up.newPod("app", "clone"), "its disk is lost")
		equal(t, "lower claims", len(u.down.allClaims()), 1)
		if release == unfilledRelease {
			u.releaseSource(r)
			u.up.deleteClaim("clone")
			u.awaitSourceGone()
		}
	})
}

func TestCloneThatGotAFreeVolumeDuringTheUpgradeIsLostAndKeepsItsSource(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, release string) {
		u := setUpUnfilled(t, release)
		u.old.Kill()
		wrong := u.misfill()
		u.down.setPolicy(wrong.volume, remove)
		r := u.upgrade()
		r.awaitPermanent(u.up.newPod("app", "clone"), "its disk is lost")
		u.releaseSource(r)
		u.up.awaitVolumeEvent(u.source, "WaitingForLowerCluster", "Deleting volume "+u.clone+" gives up the data")

		u.up.deleteClaim("clone")
		u.down.awaitNoClaim("clone")
		released := u.down.awaitPhase(wrong.volume, corev1.VolumeReleased)
		equal(t, "the free volume's policy", released.Spec.PersistentVolumeReclaimPolicy, retain)
		u.awaitSourceGone()
		wrong.assertIntact()
	})
}

func TestCloneIsNotServedFromAFreeVolumeThatItGotAndLeftDuringTheUpgrade(t *testing.T) {
	u := setUpUnfilled(t, unfilledRelease, "--no-lower-finalizer")
	u.options.DisableLowerFinalizer = true
	u.old.Kill()
	wrong := u.misfill()
	u.down.deleteClaim("clone")
	u.down.awaitPhase(wrong.volume, corev1.VolumeReleased)
	r := u.upgrade()
	u.assertNotServedFrom(r, "clone", wrong)
	u.releaseSource(r)
}

func TestCloneThatWasLostWithAFreeVolumeStaysSoAndKeepsItsSource(t *testing.T) {
	t.Parallel()
	for name, mishap := range map[string]func(u *unfilled){
		"its lower claim is deleted":     func(u *unfilled) { u.down.requestDeletion("clone") },
		"its upper volume is forced out": func(u *unfilled) { u.up.forceOutVolume(u.clone) },
		"the upper objects are restored": func(u *unfilled) {
			for _, name := range []string{"db", "clone"} {
				saved := u.up.backUp(name)
				u.abandon(name)
				u.up.restoreVolume(saved)
				u.up.restoreClaim(saved)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			u, r, wrong := setUpMisfilled(t)
			u.up.addClaim("second", cloneOf("clone"))
			u.up.awaitEvent("second", "Unservable", "has lost its disk")
			u.up.deleteClaim("second")
			r.stop()
			mishap(u)
			r = u.start()
			r.lowerName(u.up, "db")
			r.awaitQuiet()
			u.assertNotServedFrom(r, "clone", wrong)
			u.releaseSource(r)
			u.down.assertKeeps("db", u.data)
		})
	}
}
