package e2e

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/test/harness"
)

func TestClaimThatIsLostWithAWrongDiskIsNotCloned(t *testing.T) {
	f := setUp(t, classes{})
	r, wrong := f.misfillClone()
	f.up.addClaim("second", cloneOf("clone"))
	harness.Eventually(t, "the second clone to be refused or Bound", func() error {
		events, err := f.up.events("second")
		if len(events) > 0 || f.up.claim("second").Status.Phase == corev1.ClaimBound {
			return nil
		}
		return errors.Join(err, errors.New("it is Pending, with no Event"))
	})
	if f.up.claim("second").Status.Phase == corev1.ClaimBound {
		f.down.assertHolds(r.lowerName(f.up, "second"), wrong)
		t.Fatalf("the clone of a lost claim is Bound, with the data of lower volume %s", wrong.volume)
	}
	f.up.awaitEvent("second", "Unservable", "has lost its disk")
}
