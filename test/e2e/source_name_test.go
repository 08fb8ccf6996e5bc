package e2e

// A provisioner fills a clone from whichever claim has its source's name, so that name must not be free for a stranger to take.

import (
	"errors"
	"net/http"
	"path"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/csidriver"
)

func TestSourceKeepsItsLowerNameUntilItsCloneIsWithdrawn(t *testing.T) {
	f := setUp(t, classes{})
	late := f.addClasses("late", classes{lower: waits})
	f.down.holdPlaceholders()
	r := f.startWith(upper.syncer, intercept(lower.syncer, func(q *http.Request, next http.RoundTripper) (*http.Response, error) {
		if q.Method == http.MethodDelete && path.Base(q.URL.Path) == "clone" {
			return nil, errors.New("no route")
		}
		return next.RoundTrip(q)
	}), f.options)
	volume, data := f.provision("db")
	f.up.addClaim("clone", cloneOf("db"), ofClass(late))
	f.down.claim("clone")
	source := f.down.claim("db")
	f.up.deleteClaim("db")
	f.up.awaitVolumeEvent(volume, "WaitingForLowerCluster", "stays until its unfilled clone clone is deleted")
	r.awaitResyncs()
	equal(t, "the lower claim of the source's name", f.down.claim("db").UID, source.UID)

	r.stop()
	f.start()
	data.awaitDestroyed()
	f.down.awaitNoClaim("clone")
	f.assertPending("clone")
}

// The syncer never withdraws a lower claim that may be getting a retained directory.
func TestCloneThatOutlivedItsSourceIsNotServedWithAStrangersData(t *testing.T) {
	f := setUp(t, classes{lower: waits})
	plain := f.addClasses("plain", classes{})
	named := f.addClasses("named", classes{retains, param(csidriver.ParamNamedAfterClaim, "true")})
	f.down.holdPlaceholders()
	r := f.start()
	f.provision("clone", ofClass(named))
	f.up.deleteClaim("clone")
	f.down.awaitNoClaim("clone")
	f.up.addClaim("db")
	f.up.addClaim("clone", cloneOf("db"), ofClass(named))
	f.down.claim("clone")
	f.up.deleteClaim("db")
	f.down.awaitNoClaim("db")

	f.down.addDatabase("db", ofClass(plain))
	f.up.awaitEvent("clone", "Unservable", "may have other data than its source")
	f.down.deleteClaim("db")
	r.awaitResyncs()
	r.awaitQuiet()
	f.assertPending("clone")
}

func TestSourceDoesNotWaitForAnOrphanedClone(t *testing.T) {
	f := setUp(t, classes{})
	late := f.addClasses("late", classes{lower: waits})
	f.down.holdPlaceholders()
	f.start()
	_, data := f.provision("db")
	f.up.addClaim("clone", cloneOf("db"), ofClass(late))
	f.down.awaitPlaceholders(1)
	f.must(upper.Client.StorageV1().StorageClasses().Delete(t.Context(), late, metav1.DeleteOptions{}))
	f.up.deleteClaim("clone")
	f.up.deleteClaim("db")
	data.awaitDestroyed()
}

func chainWithPendingClone(t *testing.T) (*chain, file) {
	c, late := setUpChainWithWaitingClass(t)
	c.down.holdPlaceholders()
	c.startBoth()
	c.provision("bystander")
	_, data := c.provision("db")
	c.up.addClaim("clone", ofClass(late), cloneOf("db"))
	c.down.awaitPlaceholders(1)
	return c, data
}

func TestPendingCloneInAChainDoesNotKeepItsSource(t *testing.T) {
	c, data := chainWithPendingClone(t)
	c.up.deleteClaim("db")
	data.awaitDestroyed()
	c.up.addClaim("db")
	c.up.awaitBound("db")
	successor := c.down.write(c.low.lowerName(c.middle, c.high.lowerName(c.up, "db")))
	c.down.letFill("clone")
	c.awaitFilled("clone", successor)
}

func TestSourceOfAPendingCloneIsBoundAgainInTheMiddleOfAChain(t *testing.T) {
	c, data := chainWithPendingClone(t)
	c.middle.awaitRebound(c.middle.requestDeletion("db"), data)
}
