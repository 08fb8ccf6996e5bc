package syncer_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

func (a admin) selectNode(claim, node string) {
	a.patchClaim(claim, `{"metadata":{"annotations":{"volume.kubernetes.io/selected-node":"`+node+`"}}}`)
}

// restoredPending gives claim db a disk in east, and takes the upper cluster back to before that. Then only west's syncer
// runs, and is chosen for db and for a new claim.
func restoredPending(t *testing.T) (upper, east, west admin) {
	up, _ := newCluster(t, syncer.Provisioner, storagev1.VolumeBindingWaitForFirstConsumer)
	upper = admin{t, up}
	_, east = newAdmins(t)
	_, west = newAdmins(t)
	westOptions := validOptions()
	westOptions.Owner, westOptions.Nodes = "edge-2", []string{"west"}
	addNode(t, up, "west")
	_, stopEast := servePair(upper, east, validOptions())
	_, stopWest := servePair(upper, west, westOptions)
	upper.addClaim("db", "disks", "")
	backup := upper.Snapshot()
	upper.selectNode("db", "virtual")
	stopEast()
	stopWest()
	upper.Restore(backup)

	servePair(upper, west, westOptions)
	upper.selectNode("db", "west")
	upper.addClaim("new", "disks", "")
	upper.selectNode("new", "west")
	return upper, east, west
}

func TestClaimRestoredToBeforeItsVolumeWaitsForTheSyncerThatMayHaveItsData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, east, west := restoredPending(t)
		upper.wantEvent("RequestRefused", `may be with "edge-1"`)
		if west.wantDisks(1); upper.Claim("default", "db").Spec.VolumeName != "" {
			t.Fatal("the restored claim is bound without its data")
		}
		s, _ := servePair(upper, east, validOptions())
		wantLowerClaim(t, s, "db", "db")
		east.wantDisks(1)
		west.wantDisks(1)
	})
}

func TestClaimRestoredToBeforeItsVolumeWaitsAnHourForASyncerThatRunsAndIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, east, west := restoredPending(t)
		refused := connect(upper.Cluster)
		refused.Client.(*fakecluster.Client).Intercept(func(_ context.Context, request fakecluster.Request, run func() error) error {
			if request.Verb == "create" && request.Resource == "persistentvolumes" {
				return apierrors.NewForbidden(schema.GroupResource{Resource: request.Resource}, request.Name, errors.New("by a webhook"))
			}
			return run()
		})
		serve(t, refused, connect(east.Cluster), validOptions())
		time.Sleep(30 * time.Minute)
		upper.selectNode("db", "west") // It has been handed back.
		west.wantDisks(1)

		time.Sleep(time.Hour)
		upper.selectNode("db", "west")
		west.wantDisks(2)
		east.wantDisks(1)
	})
}
