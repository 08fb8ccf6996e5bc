package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer"
)

func TestOfferIsTakenFromTheMappedNamespaceOnly(t *testing.T) {
	f := setUp(t, classes{upper: waits})
	mapped := f.down.in(lower.Namespace(t))
	f.options.MapNamespace = func(string) string { return mapped.namespace }
	r := f.start()
	f.down.addDatabase("misplaced")
	data := mapped.addDatabase("legacy", ofClass(f.id))
	f.up.addClaim("db")
	f.down.offer("misplaced", f.offerTo("db"))
	assertUnchanged := f.freeze(f.down)
	f.up.awaitEvent("db", "OfferRefused", "run in lower namespace "+mapped.namespace)

	mapped.offer("legacy", f.offerTo("db"))
	f.up.awaitBound("db")
	mapped.assertKeeps(r.lowerName(f.up, "db"), data)
	assertUnchanged()
}

func TestOfferThatDoesNotFitChangesNothing(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	_, served := f.provision("served")
	r.stop()
	misfits := map[string]struct {
		edit func(*pvc)
		why  string
	}{
		"larger": {func(c *pvc) { c.Spec.Resources.Requests = storage("2Gi") }, "it has 1Gi, and this claim asks for 2Gi"},
		"shared": {func(c *pvc) { c.Spec.AccessModes[0] = corev1.ReadWriteMany }, "it has access modes [ReadWriteOnce]"},
		"block":  {func(c *pvc) { c.Spec.VolumeMode = ptr.To(corev1.PersistentVolumeBlock) }, "its volume mode is not Block"},
		"twice":  {func(*pvc) {}, "is offered to this claim too"},
	}
	offers := map[string]string{"for-served": f.offerTo("served"), "second": f.offerTo("twice"), "malformed": f.id + "//db"}
	for name, misfit := range misfits {
		offers["for-"+name] = f.offerTo(name)
		f.up.addClaim(name, misfit.edit)
	}
	for name, value := range offers {
		f.down.addClaim(name, func(c *pvc) { c.Annotations = map[string]string{syncer.OfferAnnotation: value} })
	}
	for name := range offers {
		f.down.awaitBound(name)
	}

	r = f.start()
	for name, misfit := range misfits {
		f.up.awaitEvent(name, "OfferRefused", misfit.why)
	}
	f.up.awaitEvent("served", "OfferRefused", "already: offer it to a new claim")
	f.up.awaitVolumeEvent("stand-in.tandem.internal", "OfferRefused", f.id+`/malformed is not taken: "`+f.id+`//db" is malformed`)
	r.awaitResyncs()
	none(t, "writes", r.requests().Writes())
	f.down.assertKeeps(r.lowerName(f.up, "served"), served)

	f.down.patchClaim("second", `{"metadata":{"annotations":{%q:null}}}`, syncer.OfferAnnotation)
	f.up.awaitBound("twice")
	equal(t, "the offer that is left", r.lowerName(f.up, "twice"), "for-twice")
}

// loseDisk destroys the disk of a new claim db. It returns a syncer that deletes orphans at once, the lower claim's
// metadata as a restore would bring it back, and the data that was lost.
func (f *fixture) loseDisk() (r *running, marks metav1.ObjectMeta, data file) {
	r = f.start()
	_, data = f.provision("db")
	r.stop()
	marks = throughVelero(f.down.claim("db").ObjectMeta)
	f.down.patchClaim("db", `{"metadata":{"finalizers":null}}`)
	f.down.deleteClaim("db")
	data.awaitDestroyed()
	f.down.awaitNoVolume(data.volume)
	f.options.DeleteOrphansAfter, f.options.MaxOrphanShare, f.options.OrphanInterval = 1, 1, 50*time.Millisecond
	r = f.start()
	f.up.awaitEvent("db", "VolumeLost", "")
	return r, marks, data
}

func TestRestoredDiskIsKeptUntilTheEventsCommandOffersIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ marks, giveUp bool }{
		"with our marks": {marks: true}, "without": {}, "and the upper claim is deleted": {marks: true, giveUp: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, classes{})
			r, marks, data := f.loseDisk()
			before := f.up.claim("db")
			copied := f.down.addCopy("db", data, func(claim *pvc) {
				if c.marks {
					claim.ObjectMeta = marks
				}
			})
			r.awaitResyncs()
			r.awaitPermanent(f.up.newPod("app", "db"), "its disk is lost")
			f.down.assertKeeps("db", copied)
			if c.giveUp {
				f.up.deleteClaim("db")
				r.awaitOrphans(1)
				r.awaitResyncs()
				f.down.assertKeeps("db", copied)
				return
			}

			f.down.follow(f.up.awaitEvent("db", "VolumeLost", ""))
			f.up.awaitLost(before.Spec.VolumeName, false)
			r.awaitBound(1)
			f.down.assertKeeps(r.lowerName(f.up, "db"), copied)
			equal(t, "UID of the upper claim", f.up.claim("db").UID, before.UID)
			f.up.deleteClaim("db")
			copied.awaitDestroyed()
		})
	}
}

func TestRetireIsUndoneByAnOfferOrByTheCommand(t *testing.T) {
	f := setUp(t, classes{})
	r := f.start()
	_, one := f.provision("one")
	volume, rest := f.provision("rest")
	f.ownResults(r.Retire(t.Context(), syncer.RetireOptions{}))

	r = f.start()
	f.down.offer("one", f.offerTo("one"))
	f.up.awaitEvent("one", "OfferAccepted", "")
	r.awaitBound(1)
	f.down.assertKeeps(r.lowerName(f.up, "one"), one)
	f.down.awaitProtected("one")
	r.awaitQuiet()
	r.stop()

	line := "reinstate volume " + volume + " with lower claim " + f.id + "/rest: "
	assertUnchanged := f.freeze(f.up, f.down)
	equal(t, "output of a dry run", f.finish("--reinstate", "--dry-run"), line+"would be done\n")
	assertUnchanged()
	p := f.command("--reinstate")
	f.awaitOutput(p, line+"done")
	f.down.awaitHolder("rest")
	f.up.resize("rest", "2Gi")
	f.up.awaitCapacity("rest", "2Gi")
	f.down.assertKeeps("rest", rest)
	equal(t, "policies", f.up.volume(volume).Spec.PersistentVolumeReclaimPolicy+f.down.volume(rest.volume).Spec.PersistentVolumeReclaimPolicy, retain+retain)
	f.terminate(p)
}

func TestCommandDropsAHolderOnlyWhenGivenItsID(t *testing.T) {
	f := setUp(t, classes{})
	keeps := f.addClasses("keeps", classes{upper: retains})
	r := f.start()
	_, doomed := f.provision("doomed")
	_, kept := f.provision("kept", ofClass(keeps))
	_, moved := f.provision("moved")
	f.down.awaitPolicy(kept.volume, retain)
	r.stop()
	next := f.anotherUpper(nil)
	r = f.startWith(third.syncer, lower.syncer, f.options)
	next.addClaim("moved", toVolume(f.up.claim("moved").Spec.VolumeName))
	next.awaitEvent("moved", "SharedDisk", "")
	r.awaitQuiet()
	r.stop()

	id, proxy := f.up.clusterID(), upper.Proxy(t)
	gone := proxy.Kubeconfig(upper.syncer)
	proxy.Cut()
	assertUnchanged := f.freeze(f.down)
	refused := f.command("--drop-holder=" + id)
	f.assertFails(refused.Wait(t.Context()), "exit status 1")
	f.awaitOutput(refused, "answers, so it is not gone")
	for _, flags := range [][]string{
		{"--drop-holder", "--upper-kubeconfig", third.kubeconfig},
		{"--drop-holder=" + id, "--dry-run", "--upper-kubeconfig", gone},
	} {
		lines := slices.DeleteFunc(strings.Split(f.finish(flags...), "\n"), func(line string) bool { return !strings.HasPrefix(line, "drop holder ") })
		want := []string{"doomed, keeping disk " + doomed.volume, "kept, keeping disk " + kept.volume, "moved, keeping disk " + moved.volume}
		if !slices.EqualFunc(lines, want, func(line, fate string) bool {
			return strings.HasPrefix(line, "drop holder "+id) && strings.HasSuffix(line, fate+": would be done")
		}) {
			t.Errorf("%v printed %q, want a dry run of %q", flags, lines, want)
		}
	}
	destroy := func(flag, kubeconfig string) (output string) {
		p := f.command("--drop-holder="+id, flag, "--upper-kubeconfig", kubeconfig)
		f.assertFails(p.Wait(t.Context()), "exit status 1")
		return p.Output()
	}
	list := destroy("--destroy-disks", third.kubeconfig)
	f.assertSays(list, "doomed, DESTROYING disk "+doomed.volume)
	equal(t, "disks to destroy", strings.Count(list, "DESTROYING"), 1)
	confirmed := regexp.MustCompile(`--destroy-disks=\w+`).FindString(list)
	f.assertSays(destroy("--destroy-disks=another", third.kubeconfig), confirmed)
	f.assertSays(destroy(confirmed, gone), "may still be in use")
	assertUnchanged()

	f.finish("--drop-holder="+id, confirmed, "--upper-kubeconfig", third.kubeconfig)
	doomed.awaitDestroyed()
	f.down.awaitPhase(kept.volume, corev1.VolumeReleased)
	kept.assertIntact()
	f.down.assertKeeps("moved", moved)
	f.startWith(third.syncer, lower.syncer, f.options)
	next.deleteClaim("moved")
	moved.awaitDestroyed() // The new cluster is its only holder.
}
