package snapshot

import (
	"errors"
	"net/http"
	"testing"

	"k8s.io/client-go/rest"
)

type withoutPatches struct{ next http.RoundTripper }

func (t withoutPatches) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodPatch {
		return nil, errors.New("the test holds patches back")
	}
	return t.next.RoundTrip(request)
}

func TestLowerClaimWhoseOfferWasWithdrawnIsNotSnapshotted(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	f.down.addClaim("legacy")
	f.down.write("legacy", "somebody else's")
	f.down.patch(claims, "legacy", `{"metadata":{"annotations":{"tandem.internal/offer":"%[1]s/%[1]s/db"}}}`, f.id)
	below := rest.CopyConfig(lower.syncer)
	below.Wrap(func(next http.RoundTripper) http.RoundTripper { return withoutPatches{next} })
	r := f.startWith(upper.syncer, below, f.options)
	f.up.addClaim("db", toVolume("volume-of-"+f.id))
	f.up.awaitBound("db")
	r.stop()
	f.down.patch(claims, "legacy", `{"metadata":{"annotations":{"tandem.internal/offer":null}}}`)

	f.start()
	f.up.awaitEvent("db", "LowerNameTaken", "may hold somebody else's data")
	f.up.addSnapshot("monday", "db")
	f.up.awaitEvent("monday", "WaitingForLowerCluster", "to take the offer")
	equal(t, "the number of lower snapshots", len(f.down.list(snapshots)), 0)
}
