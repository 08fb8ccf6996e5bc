package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

const (
	// formatV1Release is the last commit whose syncer wrote format version 1.
	formatV1Release = "bdc45a6"
	// unfilledRelease is a commit whose syncer wrote the present format, and made a clone Bound before it was filled.
	unfilledRelease = "a9f9687"
)

func (f *fixture) oldCommand(flags ...string) *harness.Process {
	return f.commandAt(formatV1Release, flags...)
}

// commandAt starts a commit's examples/syncer for all of the fixture's classes.
func (f *fixture) commandAt(commit string, flags ...string) *harness.Process {
	args := []string{"--upper-kubeconfig", upper.kubeconfig, "--lower-kubeconfig", lower.kubeconfig, "--owner", f.id, "--node", f.id}
	for above, below := range f.options.Classes {
		args = append(args, "--class", above+"="+below)
	}
	p := harness.Run(f.T, harness.BuildAt(f.T, commit, "examples/syncer"), append(args, flags...)...)
	f.awaitOutput(p, "Serving claims")
	return p
}

func TestUpgradeCarriesOnWithClaimsInEveryState(t *testing.T) {
	f := setUp(t, classes{})
	waiting := f.addClasses("waits", classes{lower: waits})
	slow := f.addClasses("slow", classes{lower: param(harness.ParamHold, harness.HoldProvisioning)})
	slowResize := f.addClasses("resize", classes{lower: param(harness.ParamHold, harness.HoldResizing)})
	old := f.oldCommand()
	volumes, data := map[string]string{}, map[string]file{}
	for _, name := range []string{"bound", "kept", "retained", "available", "releasing", "released", "lost", "orphan", "source"} {
		volumes[name], data[name] = f.provision(name)
	}
	_, data["resizing"] = f.provision("resizing", ofClass(slowResize))
	f.up.resize("resizing", "2Gi")
	f.up.addClaim("pending", ofClass(slow))
	f.up.addClaim("waiting", ofClass(waiting))
	f.up.addClaim("clone", ofClass(waiting), cloneOf("source"))
	for _, name := range []string{"kept", "retained", "available"} {
		f.up.setPolicy(volumes[name], retain)
		f.down.awaitPolicy(data[name].volume, retain)
	}
	f.down.addPod(f.down.newPod("blocker", "releasing"), "")
	f.down.awaitScheduled("blocker")
	for _, name := range []string{"retained", "available", "releasing"} {
		f.up.deleteClaim(name)
	}
	f.down.deleteClaim("lost")

	f.down.awaitNoClaim("retained")
	f.down.awaitNoClaim("available")
	f.up.patchVolume(volumes["available"], `{"spec":{"claimRef":{"uid":null,"name":"from-available"}}}`)
	f.down.awaitClaim("releasing", "to be deleted", func(c *pvc) bool { return c.DeletionTimestamp != nil })
	f.up.awaitLost(volumes["lost"], true)
	f.down.awaitClaim("resizing", "to be resized", func(c *pvc) bool { return condition(c, corev1.PersistentVolumeClaimResizing) != nil })
	f.down.claim("pending")
	f.up.awaitBound("waiting")
	f.up.awaitBound("clone")
	old.Kill()
	f.abandon("orphan")
	f.up.deleteClaim("released")
	f.up.awaitPhase(volumes["released"], corev1.VolumeReleased)

	// Nothing proves that the Released volume is the one that the lower claim was made for, so it is held as an orphan.
	f.down.holdPlaceholders()
	r := f.start()
	r.await("every state to be recognized", func(s syncer.Stats) bool {
		return s.Bound == 4 && s.BoundWithoutDisk == 2 && s.Pending == 1 && s.Retained == 2 && s.Releasing == 1 && s.Lost == 1 && s.Orphans == 2
	})
	for _, name := range []string{"bound", "kept", "source", "resizing", "waiting", "clone"} {
		f.down.awaitProtected(name)
	}
	f.down.assertKeeps("released", data["released"])

	lower.disks.Release(slow)
	lower.disks.Release(slowResize)
	f.down.deletePod("blocker")
	f.up.patchVolume(volumes["retained"], `{"spec":{"claimRef":{"uid":null,"name":"from-retained"}}}`)
	for claim, was := range map[string]string{"from-retained": "retained", "from-available": "available", "orphan": "orphan"} {
		f.up.addClaim(claim, toVolume(volumes[was]))
		f.up.awaitBound(claim)
		f.down.assertHolds(r.lowerName(f.up, claim), data[was])
	}
	f.up.deleteClaim("lost")
	f.up.deleteClaim("source")
	f.up.setPolicy(volumes["kept"], remove)
	f.down.awaitRebound(f.down.requestDeletion("bound"), data["bound"])
	f.down.letFill("clone")
	f.down.addPod(r.preparePod(f.up.newPod("app", "waiting", "clone")), "")

	f.down.assertHolds("clone", data["source"])
	f.down.awaitBound("waiting")
	f.up.awaitBound("pending")
	f.up.awaitCapacity("resizing", "2Gi")
	f.down.awaitPolicy(data["kept"].volume, remove) // The old release's Retain is known as the syncer's own.
	f.up.deleteClaim("kept")
	for _, name := range []string{"releasing", "lost", "source", "kept"} {
		f.up.awaitNoVolume(volumes[name])
		data[name].awaitDestroyed()
		delete(data, name)
	}
	r.awaitBound(8)
	r.awaitQuiet()
	for _, file := range data {
		file.assertIntact()
	}
	equal(t, "disks made", lower.disks.Made(f.id), 13)
}

func TestUpgradeCarriesOnWithAProjection(t *testing.T) {
	f := setUp(t, classes{})
	below, data := f.addSharedStorage()
	old := f.oldCommand("--project-driver", harness.Driver, "--lower-kubeconfig", third.kubeconfig)
	f.up.addPod(f.up.newPod("app", "files"), f.id)
	projection := below.awaitBound("files")
	old.Kill()

	f.options.Projection = &syncer.ProjectionOptions{Drivers: []string{harness.Driver}}
	r := f.startWith(upper.syncer, third.syncer, f.options)
	equal(t, "lower claim", below.claim(r.lowerName(f.up, "files")).UID, projection.UID)
	below.awaitVolume(projection.Spec.VolumeName, "to name a provisioner", func(v *pv) bool { return v.Annotations["pv.kubernetes.io/provisioned-by"] != "" })
	r.stop()
	below.assertDriverSpares(data)
}

func TestMigrationKeepsNoNewClaimWaiting(t *testing.T) {
	const claims = 12
	f := setUp(t, classes{})
	old := f.oldCommand()
	for i := range claims {
		f.up.addClaim(fmt.Sprint("old", i))
	}
	for i := range claims {
		f.up.awaitBound(fmt.Sprint("old", i))
	}
	old.Kill()

	// There are more old claims than workers, and no write to one is answered until the new claims are served.
	var stalled atomic.Int32
	served := make(chan struct{})
	config := intercept(lower.syncer, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.Method == http.MethodPatch && strings.Contains(request.URL.Path, "/persistentvolumeclaims/old") {
			stalled.Add(1)
			select {
			case <-served:
			case <-request.Context().Done():
			}
		}
		return next.RoundTrip(request)
	})
	f.options.Workers = 4
	f.up.addClaim("queued")
	r := f.startWith(upper.syncer, config, f.options)
	await(f.down, "migration to begin", func() (int32, error) { return stalled.Load(), nil }, func(n int32) bool { return n > 0 })
	f.up.awaitBound("queued")
	f.provision("new")
	close(served)

	for i := range claims {
		f.down.awaitProtected(fmt.Sprint("old", i))
	}
	r.awaitBound(claims + 2)
	r.assertQuiet()
	r.stop()
	r = f.start()
	r.awaitResyncs()
	none(t, "requests after a restart", r.requests().Where(notInformer))
}
