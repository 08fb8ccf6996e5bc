package syncer_test

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

// serveWithout runs a syncer whose lower patches fail if they contain a text.
func serveWithout(upper, lower admin, text string) (stop func()) {
	defer settle()
	down := connect(lower.Cluster)
	down.Client.(*fakecluster.Client).Intercept(func(_ context.Context, request fakecluster.Request, run func() error) error {
		if bytes.Contains(request.Patch, []byte(text)) {
			return errors.New("no route")
		}
		return run()
	})
	_, stop = serve(upper, connect(upper.Cluster), down, validOptions())
	return stop
}

func TestCloneIsNotFilledFromASourceThatWasOfferedAwayBeforeItWasHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up, _ := newCluster(t, syncer.Provisioner, storagev1.VolumeBindingImmediate)
		down, _ := newCluster(t, driver, storagev1.VolumeBindingWaitForFirstConsumer)
		upper, lower := admin{t, up}, admin{t, down}
		stop := serveWithout(upper, lower, "copies")
		upper.addClaim("db", "disks", "")
		lower.patchClaim("db", `{"metadata":{"annotations":{"volume.kubernetes.io/selected-node":"real"}}}`)
		clone := newClaim("clone")
		clone.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "db"}
		create(t, upper.Client("admin"), clone)
		settle()
		stop()
		upper.abandon("db")
		lower.offer("db", "edge-1/default/next")
		stop = serveWithout(upper, lower, "copies")
		if upper.addClaim("next", "disks", "") == "" {
			t.Fatal("the offer was not taken")
		}
		stop()

		servePair(upper, lower, validOptions())
		if volume := upper.Claim("default", "clone").Spec.VolumeName; volume != "" || lower.Claim("default", "clone") != nil {
			t.Errorf("the clone has volume %q and lower claim %v, want neither", volume, lower.Claim("default", "clone"))
		}
	})
}

func TestOfferBesideALowerClaimThatIsBeingProvisionedSurvivesARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		lower.addClaim("legacy", "disks", "")
		lower.Pause(fakecluster.Provisioner)
		_, stop := servePair(upper, lower, validOptions())
		upper.addClaim("db", "disks", "")
		stop()
		lower.offer("legacy", "edge-1/default/db")
		lower.Resume(fakecluster.Provisioner)
		if settle(); lower.Claim("default", "db").Spec.VolumeName == "" {
			t.Fatal("the empty disk was not made")
		}
		s, _ := servePair(upper, lower, validOptions())
		wantLowerClaim(t, s, "db", "legacy")
	})
}

func TestReinstateDoesNotTakeAClaimWhoseOfferWasWithdrawnHalfWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		lower.addClaim("theirs", "disks", "")
		lower.offer("theirs", "edge-1/default/db")
		stop := serveWithout(upper, lower, "holders")
		upper.addClaim("db", "disks", "")
		stop()
		lower.patchClaim("theirs", `{"metadata":{"annotations":{"`+syncer.OfferAnnotation+`":null}}}`)
		_, err := idle(upper, lower).Retire(t.Context(), syncer.RetireOptions{})
		upper.done(err)

		results, err := idle(upper, lower).Reinstate(t.Context(), syncer.ReinstateOptions{})
		if upper.done(err); len(results) != 1 || results[0].Skipped == "" || len(lower.Claim("default", "theirs").Labels) > 0 {
			t.Errorf("got %+v, and labels %v", results, lower.Claim("default", "theirs").Labels)
		}
	})
}
