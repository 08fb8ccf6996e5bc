package e2e

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer"
)

// The backup's volume records no disk, and an earlier lower claim than the one that got the data.
func TestRestoredVolumeFindsALaterLowerClaimsDiskAfterItsHolderWasDropped(t *testing.T) {
	t.Parallel()
	for name, between := range map[string]bool{"with the first lower claim": false, "between the lower claims": true} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{lower: waits})
			var refused atomic.Bool
			r := f.startWith(upper.syncer, intercept(lower.syncer, func(q *http.Request, next http.RoundTripper) (*http.Response, error) {
				if refused.Load() && q.Method == http.MethodPost && strings.HasSuffix(q.URL.Path, "/persistentvolumeclaims") {
					return nil, errors.New("the test refuses new lower claims")
				}
				return next.RoundTrip(q)
			}), f.options)
			f.up.addClaim("db")
			f.down.awaitHolder("db")
			saved := f.up.backUp("db")
			refused.Store(true)
			f.down.deleteClaim("db")
			if between {
				saved = f.up.backUp("db")
			}
			refused.Store(false)
			f.down.awaitHolder("db")
			f.down.selectNode(r.lowerName(f.up, "db"), lowerNode)
			data := f.down.write("db")
			r.awaitBound(1)
			r.stop()
			f.dropUpper(f.up.clusterID())
			f.down.awaitPhase(data.volume, corev1.VolumeReleased)

			second := f.on(third)
			second.addClass(f.id, syncer.StandInDriver, nil)
			f.must(third.AddNode(t.Context(), f.id, nil))
			saved.volume.Spec.ClaimRef.UID, saved.claim.Annotations = "", nil
			second.restoreVolume(saved)
			second.restoreClaim(saved)
			second.awaitBound("db")
			r = f.startWith(third.syncer, lower.syncer, f.options)
			r.await("the claim to be served or lost", func(s syncer.Stats) bool { return s.Bound+s.BoundWithoutDisk+s.Lost > 0 })
			if lost := second.volume(saved.volume.Name).Annotations["tandem.internal/lost"]; lost != "" {
				t.Fatalf("disk %s is kept for the volume, which says: %s", data.volume, lost)
			}
			f.down.assertKeeps(r.lowerName(second, "db"), data)
		})
	}
}
