package e2e

import (
	"testing"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

func cloneOf(name string) func(*pvc) { return from("", "PersistentVolumeClaim", name) }

func TestSourceOutlivesItsCopy(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ down, retained, slow bool }{
		"the lower class waits": {}, "deleted while down": {down: true}, "retained source": {retained: true}, "slow copy": {slow: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{})
			late := classes{lower: waits}
			if c.slow {
				late.lower = param(harness.ParamHold, harness.HoldProvisioning)
			}
			lateClass := f.addClasses("late", late)
			r := f.start()
			volume, data := f.provision("db")
			if c.retained {
				f.up.setPolicy(volume, retain)
			}
			f.up.addClaim("clone", ofClass(lateClass), cloneOf("db"))
			if f.down.claim("clone"); !c.slow {
				f.up.awaitBound("clone")
			}

			if c.down {
				r.stop()
			}
			f.up.deleteClaim("db")
			f.up.addClaim("db")
			if c.down {
				r = f.start()
			}
			f.up.awaitBound("db")
			r.awaitResyncs()
			f.down.assertKeeps("db", data)
			successor := f.down.write(r.lowerName(f.up, "db"))
			equal(t, "the new claim has the old disk", successor.volume == data.volume, false)

			if c.slow {
				lower.disks.Release(lateClass)
			} else {
				f.down.addPod(r.preparePod(f.up.newPod("app", "clone")), "")
			}
			f.down.assertHolds("clone", data)
			f.down.awaitNoClaim("db")
			if c.retained {
				r.awaitRetained(1)
				data.assertIntact()
			} else {
				data.awaitDestroyed()
			}
			r.awaitBound(2)
			f.down.assertKeeps(r.lowerName(f.up, "db"), successor)
		})
	}
}

func TestSourceGoesWithItsLastUnboundCopy(t *testing.T) {
	f := setUp(t, classes{})
	lateClass := f.addClasses("late", classes{lower: waits})
	r := f.start()
	volume, data := f.provision("db")
	for _, name := range []string{"first", "second"} {
		f.up.addClaim(name, ofClass(lateClass), cloneOf("db"))
		f.up.awaitBound(name)
	}
	f.up.deleteClaim("db")
	f.up.deleteClaim("first")
	f.down.awaitNoClaim("first")
	r.awaitResyncs()
	f.down.assertKeeps("db", data)
	r.await("the source to wait", func(s syncer.Stats) bool { return s.Releasing == 1 })

	f.up.deleteClaim("second")
	data.awaitDestroyed()
	f.up.awaitNoVolume(volume)
}
