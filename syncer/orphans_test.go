package syncer_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tandem/tandem/syncer"
)

// abandon removes a claim and its volume while no syncer runs, and returns the volume's name.
func (a admin) abandon(name string) string {
	volume := a.Claim("default", name).Spec.VolumeName
	a.deleteClaim(name)
	a.patchVolume(volume, `{"metadata":{"finalizers":null}}`)
	a.deleteVolume(volume)
	return volume
}

func TestOrphanHasItsWholeGraceOnceNothingElseKeepsIt(t *testing.T) {
	const grace = time.Hour
	for _, cause := range []string{"brake", "offer"} {
		t.Run(cause, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				upper, lower := newAdmins(t)
				options := validOptions()
				options.DeleteOrphansAfter, options.OrphanInterval = grace, grace/24
				_, stop := servePair(upper, lower, options)
				for _, name := range []string{"a", "b", "c", "d"} {
					upper.addClaim(name, "disks", "")
				}
				stop()
				upper.abandon("a")
				end := func() { lower.patchClaim("a", `{"metadata":{"annotations":{"`+syncer.OfferAnnotation+`":null}}}`) }
				if cause == "brake" {
					volume := upper.abandon("b")
					end = func() { upper.addClaim("b", "disks", volume) }
				} else {
					lower.offer("a", "edge-1/default/typo")
				}
				servePair(upper, lower, options)
				time.Sleep(2 * grace)
				end()
				time.Sleep(grace / 2)
				lower.wantDisks(4)
				time.Sleep(grace)
				lower.wantDisks(3)
			})
		})
	}
}
