package e2e

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
)

func TestMirroredVolumeCarriesTheRealSource(t *testing.T) {
	f := setUp(t, classes{})
	f.options.Mirror, f.options.Classes[f.id] = true, f.id+"-static"
	disk := f.down.addVolume(f.id, func(v *pv) {
		v.Labels = map[string]string{"tier": "gold", corev1.LabelTopologyZone: "a", corev1.LabelFailureDomainBetaZone: "a", corev1.LabelHostname: lowerNode}
		v.Annotations = map[string]string{"pv.kubernetes.io/provisioned-by": "nfs.example.com"}
		v.Finalizers = []string{"example.com/below"}
		v.Spec.StorageClassName, v.Spec.MountOptions, v.Spec.NodeAffinity = f.id+"-static", []string{"hard"}, onHost(lowerNode)
	})
	f.start()
	f.up.addClaim("db")
	volume := f.up.volume(f.up.awaitBound("db").Spec.VolumeName)
	equal(t, "source", *volume.Spec.NFS, *disk.Spec.NFS)
	equal(t, "mount options", strings.Join(volume.Spec.MountOptions, ","), "hard")
	equal(t, "label", volume.Labels["tier"], "gold")
	equal(t, "labels, with our owner", len(volume.Labels), 2)
	equal(t, "provisioner", volume.Annotations["pv.kubernetes.io/provisioned-by"], syncer.Provisioner)
	equal(t, "has a lower finalizer", slices.Contains(volume.Finalizers, "example.com/below"), false)
	f.up.addPod(f.up.newPod("app", "db"), "")
	equal(t, "node", f.up.awaitScheduled("app").Spec.NodeName, f.id)
}

func TestMirrorIsAStandInBeforeTheDiskExists(t *testing.T) {
	f := setUp(t, classes{lower: waits})
	f.options.Mirror = true
	f.start()
	f.up.addClaim("db")
	equal(t, "driver", f.up.volume(f.up.awaitBound("db").Spec.VolumeName).Spec.CSI.Driver, "stand-in.tandem.internal")
}

func TestUpperControllerManagerNeverDeletesAMirroredHostPath(t *testing.T) {
	f := setUp(t, classes{})
	f.options.Mirror, f.options.Classes[f.id] = true, f.id+"-static"
	newDisk := func() file {
		data := file{t: t, path: filepath.Join(t.TempDir(), "data"), content: f.id, volume: f.id}
		f.must(os.WriteFile(data.path, []byte(data.content), 0o600))
		return data
	}
	data := newDisk()
	f.down.addVolume(f.id, func(v *pv) {
		v.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: filepath.Dir(data.path)}}
		v.Spec.StorageClassName, v.Spec.PersistentVolumeReclaimPolicy = f.id+"-static", remove
	})
	r := f.start()
	f.up.addClaim("db")
	volume := f.up.awaitBound("db").Spec.VolumeName
	equal(t, "upper policy", f.up.volume(volume).Spec.PersistentVolumeReclaimPolicy, remove)
	if path := f.up.volume(volume).Spec.HostPath.Path; !strings.HasPrefix(path, "/tmp/") {
		giveUp := t.Skipf
		if os.Getenv("CI") == "true" {
			giveUp = t.Fatalf
		}
		giveUp("the disk is at %s, but the controller manager only ever deletes under /tmp: set TMPDIR there", path)
	}
	r.stop()
	f.up.deleteClaim("db")
	f.up.awaitPhase(volume, corev1.VolumeReleased)

	// The same volume without our provisioned-by, released later, shows that the controller manager has had its turn.
	control := newDisk()
	f.up.addVolume(f.id, func(v *pv) {
		v.Spec = f.up.volume(volume).Spec
		v.Spec.HostPath.Path = filepath.Dir(control.path)
	})
	control.awaitDestroyed()
	f.up.awaitNoVolume(f.id)
	equal(t, "phase", f.up.volume(volume).Status.Phase, corev1.VolumeReleased)
	data.assertIntact()
}

// addShared makes an upper claim that is bound to a hand-made volume.
func (f *fixture) addShared(name string, mode corev1.PersistentVolumeAccessMode, source *corev1.PersistentVolumeSource) *pv {
	modes := []corev1.PersistentVolumeAccessMode{mode}
	volume := f.up.addVolume(f.id+"-"+name, func(v *pv) {
		v.Spec.AccessModes, v.Spec.StorageClassName, v.Spec.PersistentVolumeReclaimPolicy = modes, f.id+"-shared", retain
		v.Spec.NodeAffinity = onHost(f.id)
		if source != nil {
			v.Spec.PersistentVolumeSource = *source
		}
	})
	f.up.addClaim(name, ofClass(f.id+"-shared"), toVolume(volume.Name), func(c *pvc) { c.Spec.AccessModes = modes })
	f.up.awaitBound(name)
	return volume
}

// projectors starts two syncers that may project. Only the third cluster has the permissions, so it plays both lower
// clusters, with a namespace for each.
func (f *fixture) projectors(projection *syncer.ProjectionOptions) (syncers []*running, below []side) {
	for _, owner := range []string{f.id, f.id + "-b"} {
		options := f.options
		options.Owner, options.Projection, options.MapNamespace = owner, projection, func(string) string { return owner }
		syncers, below = append(syncers, f.startWith(upper.syncer, third.syncer, options)), append(below, side{f.T, third, owner})
	}
	return syncers, below
}

func TestSharedVolumeIsProjectedIntoSeveralLowerClusters(t *testing.T) {
	f := setUp(t, classes{})
	shared := f.addShared("files", corev1.ReadWriteMany, &corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
		Driver: "files.example.com", VolumeHandle: "share-1", NodePublishSecretRef: &corev1.SecretReference{Namespace: "above", Name: "key"},
	}})
	syncers, below := f.projectors(&syncer.ProjectionOptions{
		Drivers: []string{"files.example.com"},
		MapSecret: func(_ context.Context, volume *pv, secret corev1.SecretReference) (corev1.SecretReference, error) {
			return corev1.SecretReference{Namespace: "below-" + volume.Spec.ClaimRef.Name, Name: secret.Name}, nil
		},
	})
	var names, volumes []string
	for i, r := range syncers {
		none(t, "writes before a pod needs the volume", r.requests().Writes())
		name := r.preparePod(f.up.newPod("app", "files")).Spec.Volumes[0].PersistentVolumeClaim.ClaimName
		volume := below[i].volume(below[i].awaitBound(name).Spec.VolumeName)
		equal(t, "handle", volume.Spec.CSI.VolumeHandle, "share-1")
		equal(t, "secret", *volume.Spec.CSI.NodePublishSecretRef, corev1.SecretReference{Namespace: "below-files", Name: "key"})
		equal(t, "policy", volume.Spec.PersistentVolumeReclaimPolicy, retain)
		none(t, "upper writes", r.above.Requests().Writes())
		names, volumes = append(names, name), append(volumes, volume.Name)
	}
	below[0].setPolicy(volumes[0], remove)
	below[0].awaitPolicy(volumes[0], retain)

	// A projection that is deleted below is made again for the next pod.
	below[1].deleteClaim(names[1])
	below[1].awaitNoVolume(volumes[1])
	syncers[1].preparePod(f.up.newPod("app", "files"))
	below[1].awaitBound(names[1])

	f.up.deleteClaim("files")
	for i := range syncers {
		below[i].awaitNoClaim(names[i])
		below[i].awaitNoVolume(volumes[i])
	}
	equal(t, "the upper volume's secret", f.up.volume(shared.Name).Spec.CSI.NodePublishSecretRef.Namespace, "above")
}

func TestVolumesThatCannotBeSharedAreRefused(t *testing.T) {
	f := setUp(t, classes{})
	f.addShared("single", corev1.ReadWriteOnce, nil)
	f.addShared("host", corev1.ReadWriteMany, &corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: t.TempDir()}})
	f.addShared("local", corev1.ReadWriteMany, &corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: t.TempDir()}})
	f.addShared("unlisted", corev1.ReadWriteMany, &corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "other.example.com", VolumeHandle: "1"}})
	f.addShared("secret", corev1.ReadWriteMany, &corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
		Driver: "files.example.com", VolumeHandle: "2", NodeStageSecretRef: &corev1.SecretReference{Namespace: "above", Name: "key"},
	}})
	syncers, below := f.projectors(&syncer.ProjectionOptions{Drivers: []string{"files.example.com"}})
	for claim, why := range map[string]string{
		"host": "one upper node's own disk", "local": "one upper node's own disk", "unlisted": "Options.Projection.Drivers", "secret": "MapSecret",
	} {
		syncers[0].awaitPermanent(f.up.newPod("app", claim), why)
	}
	none(t, "writes", syncers[0].requests().Writes())

	pod := f.up.newPod("app", "single")
	syncers[0].preparePod(pod)
	syncers[1].awaitPermanent(pod, `projected into the lower cluster of "`+f.id+`"`)
	none(t, "lower writes of the second syncer", syncers[1].below.Requests().Writes())

	// The error's way out works.
	f.up.patchClaim("single", `{"metadata":{"annotations":{"tandem.internal/projected-to":%q}}}`, f.id+"-b")
	below[0].awaitNoClaim("single")
	syncers[1].preparePod(pod)
}

// addTensilePair makes a bound claim as tensile-kube leaves it, and returns its data.
func (f *fixture) addTensilePair(name string, edit func(*pv)) file {
	global := func(c *pvc) { c.Annotations = map[string]string{"global": "true"} }
	f.down.addClaim(name, global)
	data := f.down.write(name)
	f.down.patchVolume(data.volume, `{"metadata":{"annotations":{"global":"true"}}}`)
	disk, claim := f.down.volume(data.volume), f.up.addClaim(name, toVolume(data.volume))
	f.up.addVolume("", func(v *pv) {
		v.ObjectMeta, v.Spec = restored(disk.ObjectMeta), disk.Spec
		v.Finalizers = append(v.Finalizers, "external-attacher/disks-harness-test")
		v.Spec.ClaimRef, v.Spec.NodeAffinity = &corev1.ObjectReference{Namespace: f.id, Name: name, UID: claim.UID}, onHost(f.id)
		if edit != nil {
			edit(v)
		}
	})
	f.up.awaitBound(name)
	return data
}

func (f *fixture) ownResults(results []syncer.PairResult, err error) map[string]string {
	f.Helper()
	f.must(err)
	own := map[string]string{}
	for _, result := range results {
		if result.LowerClaim.Namespace == f.id {
			own[result.LowerClaim.Name] = result.Skipped
		}
	}
	return own
}

func TestAdoptionTakesOnlyPairsThatAgree(t *testing.T) {
	f := setUp(t, classes{})
	f.options.ServeNamespace = func(namespace string) bool { return namespace == f.id }
	f.options.DeleteOrphansAfter, f.options.MaxOrphanShare = 1, 1
	deleted, kept := f.addTensilePair("deleted", nil), f.addTensilePair("kept", nil)
	other := f.addTensilePair("other-disk", func(v *pv) { v.Spec.CSI.VolumeHandle = "another" })
	f.down.addClaim("unpaired", func(c *pvc) { c.Annotations = map[string]string{"global": "true"} })
	unpaired := f.down.write("unpaired")
	before := f.up.volume(deleted.volume)
	r := f.start()

	for _, dryRun := range []bool{true, false} {
		none(t, "writes before adoption", r.requests().Writes())
		results := f.ownResults(r.Adopt(t.Context(), syncer.AdoptOptions{DryRun: dryRun}))
		equal(t, "results", len(results), 4)
		equal(t, "objections to the pairs that agree", results["deleted"]+results["kept"], "")
		equal(t, "objection", results["other-disk"], "the lower volume has another source")
		equal(t, "objection", strings.HasPrefix(results["unpaired"], "no upper volume"), true)
	}
	r.awaitBound(2)
	r.awaitResyncs()
	equal(t, "writes", len(r.requests().Writes()), 4)
	equal(t, "results of a second call", len(f.ownResults(r.Adopt(t.Context(), syncer.AdoptOptions{}))), 2)
	after := f.up.volume(deleted.volume)
	equal(t, "spec", after.Spec.String(), before.Spec.String())
	equal(t, "old marks", after.Annotations["global"]+f.down.claim("deleted").Annotations["global"], "truetrue")
	equal(t, "provisioner", after.Annotations["pv.kubernetes.io/provisioned-by"], syncer.Provisioner)
	equal(t, "finalizers", strings.Join(after.Finalizers, " "), "kubernetes.io/pv-protection tandem.internal/lower-claim")

	f.up.resize("deleted", "2Gi")
	f.up.awaitCapacity("deleted", "2Gi")
	f.up.setPolicy(kept.volume, retain)
	for _, name := range []string{"deleted", "kept", "other-disk"} {
		f.up.deleteClaim(name)
	}
	f.up.awaitNoVolume(deleted.volume)
	deleted.awaitDestroyed()
	r.awaitRetained(1)
	f.up.awaitPhase(other.volume, corev1.VolumeReleased)
	r.awaitResyncs()
	kept.assertIntact()
	f.down.assertHolds("other-disk", other)
	f.down.assertHolds("unpaired", unpaired)
}

func TestRetiredClusterKeepsEveryDisk(t *testing.T) {
	f := setUp(t, classes{})
	proxy := lower.Proxy(t)
	r := f.startWith(upper.syncer, proxy.Config(lower.syncer), f.options)
	volume, data := f.provision("db")
	r.awaitBound(1)
	equal(t, "results of a dry run", len(f.ownResults(r.Retire(t.Context(), syncer.RetireOptions{DryRun: true}))), 1)
	equal(t, "writes after a dry run", len(r.requests().Writes()), 4)

	proxy.Cut()
	if _, err := r.Retire(t.Context(), syncer.RetireOptions{}); err == nil || !strings.Contains(err.Error(), "the upper volumes are let go") {
		t.Fatalf("with the lower cluster cut off, got %v", err)
	}
	retired := f.up.volume(volume)
	equal(t, "upper policy", retired.Spec.PersistentVolumeReclaimPolicy, retain)

	// A syncer that is started by mistake does not take the half-retired pair for a race that it lost. It only retains.
	f.options.DeleteOrphansAfter, f.options.MaxOrphanShare = 1, 1
	mistake := f.start()
	mistake.await("an orphan", func(s syncer.Stats) bool { return s.Orphans == 1 })
	mistake.awaitResyncs()
	f.down.awaitPolicy(data.volume, retain)
	equal(t, "writes", len(mistake.requests().Writes()), 1)
	mistake.stop()

	proxy.Restore()
	equal(t, "results of the second call", len(f.ownResults(r.Retire(t.Context(), syncer.RetireOptions{}))), 1)
	equal(t, "finalizers", strings.Join(f.up.volume(volume).Finalizers, " "), "kubernetes.io/pv-protection")
	equal(t, "owner below", f.down.claim("db").Labels["tandem.internal/owner"], "")
	f.up.deleteClaim("db")
	f.up.deleteVolume(volume)
	f.up.awaitNoVolume(volume)
	f.must(f.down.claims().Delete(t.Context(), "db", metav1.DeleteOptions{}))
	f.down.awaitPhase(data.volume, corev1.VolumeReleased)
	data.assertIntact()
}
