package e2e

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
)

// chainWithUnfilledClone starts a chain that serves the claim db and its clone, which is Bound and waits for a pod.
func chainWithUnfilledClone(t *testing.T) (*chain, file) {
	t.Helper()
	c := &chain{fixture: setUp(t, classes{})}
	c.middle = c.anotherUpper(nil)
	lateClass := c.addClasses("late", classes{lower: waits})
	c.middle.addClass(lateClass, syncer.Provisioner, nil)
	c.startBoth()
	_, data := c.provision("db")
	c.up.addClaim("clone", ofClass(lateClass), cloneOf("db"))
	c.up.awaitBound("clone")
	return c, data
}

// The middle volume is Bound before the bottom one is filled, so the top syncer takes the clone for filled.
func TestDataOfAnUnfilledCloneSurvivesTheDeletionOfItsNamespaceInTheMiddleOfAChain(t *testing.T) {
	c, data := chainWithUnfilledClone(t)
	c.up.deleteClaim("db")
	c.low.await("the source to wait", func(s syncer.Stats) bool { return s.Releasing == 1 })
	c.low.awaitQuiet()
	data.assertIntact()

	deleted := c.middle.claim("clone")
	c.must(third.Client.CoreV1().Namespaces().Delete(t.Context(), c.id, metav1.DeleteOptions{}))
	c.middle.awaitRebound(deleted, data)
	c.low.awaitQuiet()
	data.assertIntact()
}
