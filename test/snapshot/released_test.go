package snapshot

import (
	"os"
	"testing"
)

func (s taken) destroyed() bool {
	_, err := os.Stat(s.dir)
	return os.IsNotExist(err)
}

// Until the restore is filled, its deleted snapshot has the only copy of its data.
func TestDeletedSnapshotOutlivesItsLowerSnapshotWhileARestoreIsUnfilled(t *testing.T) {
	t.Parallel()
	for name, deleteBelow := range map[string]func(*fixture, taken){
		"the Event's advice is followed": func(f *fixture, monday taken) {
			f.down.startDeleting(snapshots, f.down.list(snapshots)[0].GetName())
			f.up.awaitEvent("monday", "DeletedBelow", "delete that lower claim, which is made again")
			f.up.startDeleting(snapshots, "monday")
			f.up.awaitDeletion(contents, monday.content.GetName())
			f.down.remove(claims, "copy")
		},
		"the lower namespace is deleted": func(f *fixture, _ taken) {
			f.up.startDeleting(snapshots, "monday")
			f.up.awaitEvent("monday", "WaitingForLowerCluster", "is restored from it")
			f.down.remove(namespaces, f.id)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{}, classes{waits: true})
			f.start()
			monday := f.takeWaiting()
			f.up.addClaim("copy", from("monday"))
			f.up.awaitBound("copy")

			deleteBelow(f, monday)
			await(t, "the lower claim to be made again", func() (bool, error) {
				return monday.destroyed() || len(f.down.list(claims)) > 1, nil
			}, func(settled bool) bool { return settled })
			monday.assertIntact()
			f.down.consume("copy")
			f.down.assertHolds("copy", "before")
			monday.awaitDestroyed()
		})
	}
}
