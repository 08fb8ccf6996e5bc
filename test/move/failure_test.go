package move_test

import (
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/tandem/tandem/syncer/move"
	"github.com/tandem/tandem/test/csidriver"
	"github.com/tandem/tandem/test/harness"
)

func (f *fixture) onNewDisk(script string) string {
	f.Helper()
	return f.onNode(west, pathOnNode(f.disksIn(west)[0]), script)
}

func (f *fixture) assertFailsAndIsUndone(was original, h hooks, want ...string) {
	f.Helper()
	_, err := f.move(h)
	f.refused(err, append(want, "the move was undone")...)
	equal(f, "unfinished", errors.Is(err, move.ErrUnfinished), false)
	f.assertUndone(was)
	equal(f, "the claim's UID", f.claim(db).UID, was.claim.UID)
}

func TestFullTargetLeavesTheOldDiskInService(t *testing.T) {
	f := setUp(t)
	was := f.seed(db, claimSpec("retains", "8Mi"), "head -c 4M /dev/urandom >big")
	shrink := func() { f.onNewDisk(`mount --options-mode ignore -o remount,size=1M "$PWD"`) }
	f.assertFailsAndIsUndone(was, on(move.Copying, shrink), `the copy failed: the disk in "west"`, "./big")
}

func TestBrokenStreamLeavesTheOldDiskInService(t *testing.T) {
	t.Parallel()
	for _, broken := range []*site{east, west} {
		t.Run(broken.name, func(t *testing.T) {
			f := setUp(t)
			was := f.seed(db, claimSpec("waits", "256Mi"), "head -c 200M /dev/zero >big")
			proxy, cut := broken.Proxy(t), false
			f.assertFailsAndIsUndone(was, hooks{
				config: func(s *site, config *rest.Config) *rest.Config {
					if s == broken {
						return proxy.Config(config)
					}
					return config
				},
				progress: func(p move.Progress) {
					if p.Sent > 0 && !cut {
						cut = true
						proxy.Cut()
						proxy.Restore()
					}
				},
			}, `the copy failed: the disk in "`+broken.name+`": the stream of pod`)
		})
	}
}

func TestChangedByteLeavesTheOldDiskInService(t *testing.T) {
	f := setUp(t)
	flip := func() {
		f.onNewDisk(`time=$(stat -c %y rows); printf x | dd of=rows bs=1 seek=999 conv=notrunc; touch -d "$time" rows`)
	}
	f.assertFailsAndIsUndone(f.seedSmall("waits"), on(move.Verifying, flip), `the copy differs from the original, at "/rows"`)
}

func TestClaimThatLostItsGateIsNotSwitched(t *testing.T) {
	f := setUp(t)
	open := func() { f.patchClaim(db, `{"metadata":{"annotations":{"`+gateKey+`":null}}}`) }
	f.assertFailsAndIsUndone(f.seedSmall("waits"), on(move.Verifying, open), "a pod may have written to it")
}

func TestTargetThatCannotMakeTheDiskSaysWhy(t *testing.T) {
	f := setUp(t)
	west.disks.Fail(csidriver.Provisioning, f.namespace, errors.New("the pool is offline"))
	f.assertFailsAndIsUndone(f.seedSmall("waits"), hooks{}, "the pool is offline")
}

func TestNewDiskThatHoldsFilesIsNeitherOverwrittenNorDestroyed(t *testing.T) {
	f := setUp(t)
	was := f.seedSmall("waits")
	f.killAfter("west POST pods", hooks{})
	harness.Eventually(t, "the new disk", func() error {
		if len(f.disksIn(west)) == 0 {
			return errors.New("there is none")
		}
		return nil
	})
	f.onNewDisk("echo theirs >file")

	result, err := f.move(hooks{})
	f.refused(err, `the disk in "west" is not empty`, "the move was undone")
	f.assertServes(east, was)
	f.awaitTidy(1)
	equal(t, "the kept volume's policy", f.volume(result.Kept).Spec.PersistentVolumeReclaimPolicy, retain)
	equal(t, "its files", strings.Fields(f.onNewDisk("cat *"))[0], "theirs")
}

func TestAbortKeepsAVerifiedCopyWhoseOriginalIsGoing(t *testing.T) {
	f := setUp(t)
	was := f.seedSmall("waits")
	f.killAfter(verified, hooks{})
	f.must(upper.Kubectl(f.ctx, "-n", f.namespace, "delete", "pvc/"+db, "pv/"+was.claim.Spec.VolumeName).Run())

	_, err := f.aborting(f.ctx, f.mover(hooks{}))
	f.refused(err, "the copy may be all that is left")
	_, err = f.move(hooks{})
	f.must(err)
	equal(t, "the files", f.filesIn(west, f.diskOf(db, west)), was.files)
}

func TestAbortPutsTheOldDiskInServiceWhileTheTargetIsDown(t *testing.T) {
	f := setUp(t)
	was := f.seedSmall("waits")
	f.killAfter("upper PUT leases Claimed newLower", hooks{})
	mover := f.moverCutOffFrom(west)
	_, err := f.aborting(f.ctx, mover)
	f.refused(err, "unfinished", `the lower cluster of "west"`)
	f.assertServes(east, was)
	_, err = f.moving(f.ctx, mover)
	f.refused(err, "is being undone")

	// The manual's next step, for a source that is gone for good, deletes the staging claim.
	_, err = f.aborting(f.ctx, f.moverCutOffFrom(east))
	f.refused(err, "unfinished", `the lower cluster of "east"`)
	equal(t, "the policy of a copy whose original is out of sight", f.volumeOf(f.staging()).Spec.PersistentVolumeReclaimPolicy, retain)

	_, err = f.aborting(f.ctx, f.mover(hooks{}))
	f.must(err)
	f.assertUndone(was)
}

func TestNeitherDiskIsGivenUpWhileTheOtherIsOutOfSight(t *testing.T) {
	f := setUp(t)
	was := f.seedSmall("waits")
	f.killAfter(verified, hooks{})
	_, err := f.moving(f.ctx, f.moverCutOffFrom(west))
	f.refused(err, "unfinished", `the lower cluster of "west"`)
	equal(t, "the claim's UID", f.claim(db).UID, was.claim.UID)

	result, err := f.aborting(f.ctx, f.moverCutOffFrom(east))
	f.must(err)
	f.assertKeptBesideTheOldDisk(was, result, was.files)
}

func (f *fixture) assertKeptBesideTheOldDisk(was original, result move.Result, files string) {
	f.Helper()
	f.assertServes(east, was)
	f.awaitTidy(1)
	equal(f, "the result", result, move.Result{Owner: "east", Kept: result.Kept})
	equal(f, "the kept volume's policy", f.volume(result.Kept).Spec.PersistentVolumeReclaimPolicy, retain)
	equal(f, "its files", f.filesIn(west, pathOnNode(f.disksIn(west)[0])), files)
}

func (f *fixture) moverCutOffFrom(down *site) *move.Mover {
	proxy := down.Proxy(f)
	proxy.Cut()
	return f.mover(hooks{config: func(s *site, config *rest.Config) *rest.Config {
		if s == down {
			return proxy.Config(config)
		}
		return config
	}})
}

func (f *fixture) staging() string {
	f.Helper()
	claims, err := upper.Client.CoreV1().PersistentVolumeClaims(f.namespace).List(f.ctx, metav1.ListOptions{})
	f.must(err)
	return claims.Items[len(claims.Items)-1].Name // It sorts after db.
}

func TestAbortClearsTheGateOfARestoredClaim(t *testing.T) {
	f := setUp(t)
	was := f.seedSmall("waits")
	f.patchClaim(db, `{"metadata":{"annotations":{"`+gateKey+`":"west"}}}`)
	_, err := f.aborting(f.ctx, f.mover(hooks{}))
	f.must(err)
	f.assertUndone(was)
}

// That is also what the deletion of its namespace does.
func TestMoveWhoseLeaseIsDeletedLeavesNoPodOnEitherDisk(t *testing.T) {
	f := setUp(t)
	was := f.seedSmall("waits")
	_, err := f.move(on(move.Copying, func() {
		f.must(upper.Client.CoordinationV1().Leases(f.namespace).DeleteCollection(f.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	}))
	f.refused(err, "its Lease was deleted")
	_, err = f.aborting(f.ctx, f.mover(hooks{}))
	f.must(err)
	f.assertUndone(was)
}
