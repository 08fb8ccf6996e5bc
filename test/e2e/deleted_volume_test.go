package e2e

import (
	"encoding/json"
	"testing"
)

func TestRunbookFindsADiskWhoseLowerVolumeWasDeleted(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(f *fixture, volume, disk string){
		"retained and deleted": func(f *fixture, volume, disk string) {
			f.up.setPolicy(volume, retain)
			f.down.awaitPolicy(disk, retain)
			f.down.deleteVolume(disk)
			f.up.awaitEvent("db", "DeletedBelow", "")
		},
		"removed by force": func(f *fixture, _, disk string) {
			f.down.forceOutVolume(disk)
			f.down.awaitClaim("db", "to be Lost", func(c *pvc) bool { return c.Status.Phase == "Lost" })
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{})
			r := f.start()
			volume, data := f.provision("db")
			remove(f, volume, data.volume)
			f.up.deleteClaim("db")
			f.down.awaitNoClaim("db")
			f.down.awaitNoVolume(data.volume)
			f.up.awaitVolumeEvent(volume, "VolumeLost", "has the disk's driver and handle")

			const heading = "Find data whose lower object was deleted"
			var stored struct {
				LowerVolume struct{ Driver, Handle string }
			}
			f.must(json.Unmarshal([]byte(f.runbook(heading, 0, "VOLUME="+volume)), &stored))
			f.runbook(heading, 1, "VOLUME="+volume, "DRIVER="+stored.LowerVolume.Driver, "HANDLE="+stored.LowerVolume.Handle)
			data.volume = f.down.awaitBound("found").Spec.VolumeName
			f.runbook("Restore a disk, or import a claim", 0, "LOWER_CLAIM=found")
			f.up.addClaim("db", toVolume("again-"+f.id))
			f.up.awaitBound("db")
			f.down.assertKeeps(r.lowerName(f.up, "db"), data)
		})
	}
}
