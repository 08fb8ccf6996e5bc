package e2e

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
)

func TestSyncersComeAndGoOnSharedInformersAndOneOutageDelaysNoOther(t *testing.T) {
	f := setUp(t, classes{upper: waits})
	below, options := f.second()
	shared, proxy := f.connect(upper.syncer), lower.Proxy(t)
	join := func(down syncer.Cluster, options syncer.Options) *running {
		r := &running{t: t}
		r.launch(f, shared, down, options)
		shared.Informers.Start(t.Context().Done())
		r.awaitReady()
		return r
	}
	a := join(f.connect(proxy.Config(lower.syncer)), f.options)
	f.provision("first", selectedFor(f.id))
	b := join(f.connect(third.syncer), options)

	proxy.Cut()
	for i := range 10 {
		f.up.addClaim(fmt.Sprint("stuck", i), selectedFor(f.id))
	}
	a.await("the claims to wait", func(s syncer.Stats) bool { return s.Pending == 10 && s.Errors > 0 })
	equal(t, "reconciles of the syncer that no claim concerned", b.Stats().Reconciles, 0)
	f.up.addClaim("other", selectedFor(options.Nodes[0]))
	f.up.awaitBound("other")
	data := below.write("other")

	a.stop()
	join(f.connect(lower.syncer), f.options).awaitBound(11)
	f.up.deleteClaim("other")
	data.awaitDestroyed()
}

func TestLowerClustersWithTheSameVolumeNamesDoNotCollide(t *testing.T) {
	f := setUp(t, classes{upper: waits})
	f.options.Classes[f.id], f.options.Mirror = f.id+"-static", true
	below, options := f.second()
	for _, s := range []side{f.down, below} {
		s.addVolume(f.id, func(v *pv) { v.Spec.StorageClassName = f.id + "-static" })
	}
	f.start()
	f.startWith(upper.syncer, third.syncer, options)
	f.up.addClaim("a", selectedFor(f.id))
	f.up.addClaim("b", selectedFor(options.Nodes[0]))
	if f.up.awaitBound("a").Spec.VolumeName == f.up.awaitBound("b").Spec.VolumeName {
		t.Error("both claims have one volume")
	}
	equal(t, "lower volumes", f.down.claim("a").Spec.VolumeName, below.claim("b").Spec.VolumeName)
}

func TestUpperClustersShareALowerOne(t *testing.T) {
	f := setUp(t, classes{})
	shared := f.down.in(f.id + "-shared")
	f.options.MapNamespace = func(string) string { return shared.namespace }
	f.options.DeleteOrphansAfter, f.options.MaxOrphanShare = 1, 1
	other, options := f.on(third), f.options
	other.addClass(f.id, syncer.Provisioner, nil)
	options.Owner += "-b"
	syncers := []*running{f.start(), f.startWith(third.syncer, lower.syncer, options)}

	var data []file
	for i, s := range []side{f.up, other} {
		s.addClaim("db")
		s.awaitBound("db")
		data = append(data, shared.write(syncers[i].preparePod(s.newPod("app", "db")).Spec.Volumes[0].PersistentVolumeClaim.ClaimName))
	}
	f.up.deleteClaim("db")
	data[0].awaitDestroyed()
	syncers[1].assertQuiet()
	data[1].assertIntact()
	equal(t, "orphans", syncers[0].Stats().Orphans+syncers[1].Stats().Orphans, 0)
}

func TestSeveralVirtualNodes(t *testing.T) {
	t.Parallel()
	t.Run("named", func(t *testing.T) {
		f := setUp(t, classes{upper: waits})
		f.options.Nodes = append(f.options.Nodes, f.id+"-2")
		f.must(upper.AddNode(t.Context(), f.id+"-2", nil))
		f.start()
		f.up.addClaim("db")
		for _, node := range f.options.Nodes {
			f.up.addPod(f.up.newPod(node, "db"), node)
			f.up.awaitScheduled(node)
		}
	})
	t.Run("by label", func(t *testing.T) {
		f := setUp(t, classes{upper: waits})
		f.options.Nodes, f.options.NodeSelector = nil, map[string]string{"cluster": f.id}
		f.start()
		f.up.addClaim("db")
		for _, node := range []string{f.id + "-1", f.id + "-later"} {
			f.must(upper.AddNode(t.Context(), node, f.options.NodeSelector))
			f.up.addPod(f.up.newPod(node, "db"), node)
			f.up.awaitScheduled(node)
		}
	})
}

func TestOverlappingReplicasDoNoHarm(t *testing.T) {
	f := setUp(t, classes{})
	a, b := f.start(), f.start()
	const claims = 9
	var volumes []string
	var data []file
	for i := range claims {
		f.up.addClaim(fmt.Sprint("db", i))
	}
	for i := range claims {
		name := fmt.Sprint("db", i)
		volumes, data = append(volumes, f.up.awaitBound(name).Spec.VolumeName), append(data, f.down.write(name))
	}
	for i := 0; i < claims; i += 3 {
		f.up.deleteClaim(fmt.Sprint("db", i))
		f.up.resize(fmt.Sprint("db", i+1), "2Gi")
		f.up.setPolicy(volumes[i+2], retain)
		f.up.deleteClaim(fmt.Sprint("db", i+2))
	}
	for _, r := range []*running{a, b} {
		r.awaitRetained(claims / 3)
		r.awaitBound(claims / 3)
	}
	for i := 0; i < claims; i += 3 {
		data[i].awaitDestroyed()
		f.up.awaitCapacity(fmt.Sprint("db", i+1), "2Gi")
		f.up.patchVolume(volumes[i+2], `{"spec":{"claimRef":null}}`)
		f.up.addClaim(fmt.Sprint("again", i), toVolume(volumes[i+2]))
		f.down.assertHolds(fmt.Sprint("again", i), data[i+2])
		data[i+1].assertIntact()
	}
	for _, r := range []*running{a, b} {
		r.awaitBound(2 * claims / 3)
		r.assertQuiet()
		equal(t, "orphans", r.Stats().Orphans, 0)
	}
	equal(t, "disks made", lower.disks.Made(f.id), claims)
}

// It runs alone, because its claims would slow down the other tests' syncers.
func TestEachClaimHasOneDiskMadeByTwoReplicasUnderLoad(t *testing.T) {
	const waves, perWave = 3, 30
	f := setUpAlone(t, classes{})
	f.start()
	for wave := range waves {
		name := func(i int) string { return fmt.Sprint("db", wave*perWave+i) }
		for i := range perWave / 2 {
			f.up.addClaim(name(i))
		}
		// Its first lists show claims in every state, and the other replica is at work on them.
		second := f.start()
		for i := perWave / 2; i < perWave; i++ {
			f.up.addClaim(name(i))
		}
		for i := range perWave {
			f.up.awaitBound(name(i))
			f.must(f.up.claims().Delete(t.Context(), name(i), metav1.DeleteOptions{}))
		}
		f.down.awaitDisks(0)
		second.stop()
	}
	equal(t, "disks made", lower.disks.Made(f.id), waves*perWave)
}
