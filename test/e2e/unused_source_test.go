package e2e

// Clones of a claim that is Bound and has no disk, because no pod has used it.

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/test/harness"
)

// cloneBesideTheSourcesPod starts the syncer, and returns that pod once the clone has said what it waits for.
func (f *fixture) cloneBesideTheSourcesPod() (*running, *corev1.Pod) {
	immediate := f.addClasses("immediate", classes{})
	r := f.start()
	f.up.addClaim("db")
	f.up.addClaim("clone", cloneOf("db"), ofClass(immediate))
	f.up.addPod(f.up.newPod("app", "db"), f.id)
	pod := f.up.awaitScheduled("app")
	f.up.awaitEvent("clone", "WaitingForLowerCluster", "which this one clones, to get its disk")
	return r, pod
}

func TestCloneLeavesThePlaceOfItsSourcesDiskToTheSourcesPod(t *testing.T) {
	f := setUp(t, classes{waits, waits})
	r, pod := f.cloneBesideTheSourcesPod()
	equal(t, "the node of the source's disk, before its pod came", f.down.claim("db").Annotations[selectedNode], "")
	f.down.addPod(r.preparePod(pod), "")
	f.up.awaitBound("clone")
	f.down.assertClonedFrom("clone", "db")
}

func TestCloneHasItsSourcesDiskMadeOnceTheSourcesPodHasGone(t *testing.T) {
	f := setUp(t, classes{waits, waits})
	_, pod := f.cloneBesideTheSourcesPod()
	f.up.deletePod(pod.Name)
	f.up.awaitBound("clone")
	f.down.assertClonedFrom("clone", "db")
}

func TestSourceWithAnUnschedulablePodIsCloned(t *testing.T) {
	f := setUp(t, classes{lower: waits})
	f.start()
	f.up.addClaim("db")
	f.up.awaitBound("db")
	f.up.addPod(f.up.newPod("app", "db"), "no-such-node")
	f.up.addClaim("clone", cloneOf("db"))
	f.up.awaitBound("clone")
}

var lowerModes = map[string]func(*class){"Immediate": nil, "WaitForFirstConsumer": waits}

func TestRefusedPlaceholderForAnUnusedSourceIsReported(t *testing.T) {
	t.Parallel()
	for name, below := range lowerModes {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{lower: waits})
			other := f.addClasses("other", classes{lower: below})
			harness.MutatingWebhook(t, lower.Cluster, "pods", harness.InNamespace(f.id), func(*corev1.Pod) error {
				return errors.New("images must come from the company's registry")
			})
			f.start()
			f.up.addClaim("db")
			f.up.addClaim("clone", cloneOf("db"), ofClass(other))
			f.up.awaitEvent("clone", "PlaceholderFailed", "company's registry")
		})
	}
}

// Under Retain the deleted source's lower claim stays.
func TestCloneIsNotFilledFromAnUnusedSourceThatWasDeleted(t *testing.T) {
	t.Parallel()
	for name, below := range lowerModes {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{retains, waits})
			other := f.addClasses("other", classes{lower: below})
			f.down.holdPlaceholders()
			r := f.start()
			f.up.addClaim("db")
			f.up.addClaim("clone", cloneOf("db"), ofClass(other))
			f.down.awaitPlaceholders(1)
			f.up.deleteClaim("db")
			f.down.awaitNoClaim("clone")
			f.down.awaitPlaceholders(0)

			f.up.addClaim("db")
			f.up.awaitBound("db")
			f.down.addPod(r.preparePod(f.up.newPod("app", "db")), "")
			f.down.letFill("clone")
			f.up.awaitBound("clone")
			f.down.assertClonedFrom("clone", r.lowerName(f.up, "db"))
		})
	}
}

func TestPodGetsTheFirstAndLastOfThreeClonesInARow(t *testing.T) {
	t.Parallel()
	for name, below := range lowerModes {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{lower: waits})
			other := f.addClasses("other", classes{lower: below})
			f.start()
			f.up.addClaim("db")
			f.up.addPod(f.up.newPod("app", "a", "c"), f.id)
			f.up.addClaim("c", cloneOf("b"), ofClass(other))
			f.up.addClaim("b", cloneOf("a"), ofClass(other))
			f.up.addClaim("a", cloneOf("db"), ofClass(other))
			f.up.awaitBound("c")
			f.down.assertClonedFrom("c", "b")
		})
	}
}
