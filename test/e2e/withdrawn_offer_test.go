package e2e

import (
	"errors"
	"net/http"
	"slices"
	"testing"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/inspect"
)

// halfTakeOffer offers somebody's lower claim legacy to the claim db, and stops the syncer before it has marked it.
func (f *fixture) halfTakeOffer() {
	f.down.addDatabase("legacy")
	f.down.offer("legacy", f.offerTo("db"))
	r := f.startWith(upper.syncer, intercept(lower.syncer, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.Method == http.MethodPatch {
			return nil, errors.New("the test holds patches back")
		}
		return next.RoundTrip(request)
	}), f.options)
	f.up.addClaim("db")
	f.up.awaitBound("db")
	r.stop()
}

func TestDescribeDoesNotAdviseRepeatingAnOfferThatWasCorrected(t *testing.T) {
	f := setUp(t, classes{})
	f.halfTakeOffer()
	f.down.offer("legacy", f.offerTo("rightful"))
	d, err := inspect.Describe(t.Context(), syncer.Cluster{Client: upper.Client}, syncer.Cluster{Client: lower.Client}, cache.NewObjectName(f.id, "db"))
	f.must(err)
	for _, command := range d.Next.Commands {
		if slices.Contains(command.Args, syncer.OfferAnnotation+"="+f.offerTo("db")) {
			t.Errorf("the advice gives this claim data that is offered to another: %s %v", d.Next.Text, command.Args)
		}
	}
}

func TestReinstateTakesNoLowerClaimThatIsOfferedToAnotherClaim(t *testing.T) {
	f := setUp(t, classes{})
	f.halfTakeOffer()
	f.down.offer("legacy", f.offerTo("rightful"))
	r := f.start()
	f.provision("bystander") // It is reinstated, so the next syncer has something to resync.
	f.reinstall(r).assertNotPrepared(f.up.newPod("app", "db"))
}
