package e2e

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/syncer"
)

// dropUpper drops the upper cluster from the third. An empty id lists what would be dropped.
func (f *fixture) dropUpper(id string) []syncer.DropResult {
	f.Helper()
	s, err := syncer.New(f.connect(third.syncer), f.connect(lower.syncer), f.options)
	f.must(err)
	results, err := s.DropHolder(f.Context(), syncer.DropHolderOptions{UpperCluster: types.UID(id)})
	f.must(err)
	return results
}

func TestDropHolderKeepsALowerVolumeThatIsBeingDeleted(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	_, data := f.provision("db")
	f.down.deleteVolume(data.volume) // It stays for as long as it is bound.
	r.stop()

	if f.dropUpper(f.up.clusterID())[0].Skipped == "" {
		f.down.awaitNoVolume(data.volume)
		t.Fatalf("nothing names the disk of lower volume %s any more, and its data is left: %v", data.volume, data.check() == nil)
	}
	f.down.assertKeeps("db", data)
}

func TestRetainedDiskIsNotDestroyableThoughItsHolderWasOnceDropped(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	volume, data := f.provision("db")
	deleted := f.down.claim("db")
	r.stop()
	f.dropUpper(f.up.clusterID())
	r = f.start()
	f.down.awaitRebound(deleted, data)
	f.up.setPolicy(volume, retain)
	r.awaitBound(1)
	r.awaitQuiet()
	r.stop()

	equal(t, "destroyable", f.dropUpper("")[0].Destroyable, false)
}
