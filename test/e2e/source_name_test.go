package e2e

// A provisioner fills a clone from whichever claim has its source's name, so that name must not be free for a stranger to take.

import (
	"errors"
	"net/http"
	"path"
	"testing"

	"github.com/tandem/tandem/test/csidriver"
)

func (f *fixture) assertSourceKeepsItsName(r *running) {
	f.Helper()
	f.down.claim("clone")
	source := f.down.claim("db")
	volume := f.up.awaitBound("db").Spec.VolumeName
	f.up.deleteClaim("db")
	f.up.awaitVolumeEvent(volume, "WaitingForLowerCluster", "stays until its clone clone is filled or withdrawn")
	r.awaitResyncs()
	equal(f, "the lower claim of the source's name", f.down.claim("db").UID, source.UID)
}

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
	_, data := f.provision("db")
	f.up.addClaim("clone", cloneOf("db"), ofClass(late))
	f.assertSourceKeepsItsName(r)

	r.stop()
	f.start()
	data.awaitDestroyed()
	f.down.awaitNoClaim("clone")
	f.assertPending("clone")
}

// The syncer never withdraws a lower claim that may be getting a retained directory.
func TestSourceKeepsItsLowerNameForACloneThatCannotBeWithdrawn(t *testing.T) {
	f := setUp(t, classes{lower: waits})
	named := f.addClasses("named", classes{retains, param(csidriver.ParamNamedAfterClaim, "true")})
	f.down.holdPlaceholders()
	r := f.start()
	_, retained := f.provision("clone", ofClass(named))
	f.up.deleteClaim("clone")
	f.down.awaitNoClaim("clone")
	f.up.addClaim("db")
	f.up.addClaim("clone", cloneOf("db"), ofClass(named))
	f.assertSourceKeepsItsName(r)
	f.up.awaitEvent("clone", "WaitingForLowerCluster", "if no disk will come, delete it and remove its finalizer")
	retained.assertIntact()
}
