package e2e

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// awaitAnswerToOffer waits until an Event on the upper claim says that an offer was taken, or why it was not.
func (f *fixture) awaitAnswerToOffer(claim string) {
	f.Helper()
	await(f.up, "an answer to the offer to "+claim, func() ([]corev1.Event, error) { return f.up.events(claim) }, func(all []corev1.Event) bool {
		return slices.ContainsFunc(all, func(e corev1.Event) bool { return e.Reason == "OfferAccepted" || e.Reason == "OfferRefused" })
	})
}

func TestNewOfferIsAnsweredAfterAMistakenOneWasWithdrawn(t *testing.T) {
	f := setUp(t, classes{})
	f.halfTakeOffer()
	f.down.patchClaim("legacy", `{"metadata":{"annotations":{"tandem.internal/offer":null}}}`)
	f.start()
	f.up.awaitEvent("db", "LowerNameTaken", "for a new offer")

	f.down.addDatabase("right")
	f.down.offer("right", f.offerTo("db"))
	f.awaitAnswerToOffer("db")
}

func TestOfferIsAnsweredForALowerClaimThatLostItsMarksBeforeItsDiskWasRecorded(t *testing.T) {
	f := setUp(t, classes{lower: waits})
	f.sendPod("db")
	f.down.patchClaim("db", `{"metadata":{"labels":null,"annotations":null}}`)
	f.down.selectNode("db", lowerNode)
	f.down.write("db")
	f.start()

	f.down.follow(f.up.awaitEvent("db", "LowerNameTaken", "still has this claim's disk"))
	f.awaitAnswerToOffer("db")
}

func TestOfferIsAnsweredForAClaimThatNamesTheMissingVolumeOfAnOrphan(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	volume, _ := f.provision("db")
	r.stop()
	f.abandon("db")
	f.start().awaitOrphans(1)

	f.runbook("Restore a disk, or import a claim", 0, "LOWER_CLAIM=db", "CLAIM=heir")
	f.up.addClaim("heir", toVolume(volume)) // No upper volume has that name.
	f.awaitAnswerToOffer("heir")
}
