package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/test/harness"
)

func TestAdviceForATakenNameKeepsTheData(t *testing.T) {
	f := setUp(t, classes{})
	data := f.down.addDatabase("db")
	r := f.start()
	f.up.addClaim("db")
	f.down.follow(f.up.awaitEvent("db", "LowerNameTaken", ""))
	f.up.awaitBound("db")
	f.down.assertKeeps(r.lowerName(f.up, "db"), data)
	equal(t, "disks made", lower.disks.Made(f.id), 1)
}

func TestLowerClaimThatLostOurMarksIsNotCalledLost(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	_, data := f.provision("db")
	f.down.patchClaim("db", `{"metadata":{"labels":null}}`)
	f.up.awaitEvent("db", "VolumeRecovered", "had lost the label")
	equal(t, "owner", f.down.claim("db").Labels["tandem.internal/owner"], f.id)

	f.down.patchClaim("db", `{"metadata":{"labels":null,"annotations":{%q:null,"tandem.internal/upper-volume":null}}}`, recordKey)
	f.down.follow(f.up.awaitEvent("db", "LowerNameTaken", "still has this claim's disk"))
	f.up.awaitEvent("db", "OfferAccepted", "")
	r.awaitBound(1)
	f.down.assertKeeps(r.lowerName(f.up, "db"), data)
	f.up.assertNoEvent("db", "VolumeLost")
}

func TestManualReservesARetainedDiskForOneClaim(t *testing.T) {
	f := setUp(t, classes{upper: retains})
	r := f.start()
	volume, data := f.provision("old")
	f.up.deleteClaim("old")
	r.awaitRetained(1)
	f.up.shell(strings.ReplaceAll(harness.Blocks(t, "syncer.md", "Reclaiming")[0], `"shop"`, `"`+f.id+`"`), "VOLUME="+volume)
	f.up.awaitPhase(volume, corev1.VolumeAvailable)

	stranger := f.up.in(upper.Namespace(t))
	stranger.addClaim("db", ofClass(f.id))
	equal(t, "another namespace got the volume", stranger.awaitBound("db").Spec.VolumeName == volume, false)
	f.up.addClaim("db", toVolume(volume))
	f.up.awaitBound("db")
	f.down.assertHolds(r.lowerName(f.up, "db"), data)
}

// A shell keeps a variable from the claim before, and a claim can name any volume.
func TestRunbooksLeaveTheVolumeOfAnotherClaimAlone(t *testing.T) {
	f := setUp(t, classes{upper: retains})
	r := f.start()
	volume, data := f.provision("other")
	f.up.deleteClaim("other")
	r.awaitRetained(1)
	f.up.addClaim("db", toVolume(volume))
	for heading, block := range map[string]int{"Restore upper objects": 0, "Switch a claim to a copy": 1} {
		output := harness.Shell(t, "set +e; exec 2>&1\n"+harness.Runbook(t, heading, block)+"true",
			"UPPER="+upper.Kubeconfig, "NS="+f.id, "CLAIM=db", "VOLUME="+volume, "OLD_VOLUME="+volume)
		f.assertSays(output, "The request is invalid")
	}
	kept := f.up.volume(volume).Spec
	equal(t, "the volume's claim", kept.ClaimRef.Name, "other")
	equal(t, "its policy", kept.PersistentVolumeReclaimPolicy, retain)
	data.assertIntact()
}

// A terminal goes on after a command has failed, unlike the sh -e that runs the runbooks elsewhere.
func TestRunbooksDeleteNothingIfRetainCannotBeSet(t *testing.T) {
	const refusingKubectl = `set +e; kubectl() { echo "$*"; case "$*" in *Retain*) return 1;; esac; }` + "\n"
	for _, heading := range []string{"Bring a snapshot back", "Switch a claim to a copy"} {
		calls := harness.Shell(t, refusingKubectl+harness.Runbook(t, heading, 0)+"true")
		if !strings.Contains(calls, "Retain") || strings.Contains(calls, " delete ") {
			t.Errorf("%s: want a patch to Retain and no delete, got:\n%s", heading, calls)
		}
	}
}
