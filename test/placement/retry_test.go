package placement

import (
	"fmt"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/csidriver"
	"github.com/tandem/tandem/test/harness"
)

// serveRetaining adds an upper class that retains, over an Immediate lower one that names a directory after its claim.
func (l *link) serveRetaining(class string, parameters map[string]string) {
	f := l.f
	f.Helper()
	parameters[csidriver.ParamNamedAfterClaim] = "true"
	need(upper.Client.StorageV1().StorageClasses().Create(f.Context(), &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: class}, Provisioner: syncer.StandInDriver,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer), ReclaimPolicy: new(corev1.PersistentVolumeReclaimRetain),
	}, metav1.CreateOptions{}))(f)
	need(l.lower.Client.StorageV1().StorageClasses().Create(f.Context(), &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: class}, Provisioner: harness.Driver, Parameters: parameters,
	}, metav1.CreateOptions{}))(f)
	f.report(upper, class, nil, ample)
	l.options.Classes[class] = class
}

// failBesideARetainedDirectory retains the disk of a claim db, and adds a second db that gets no disk until its class has a Secret.
func (l *link) failBesideARetainedDirectory(inBetween func(volume string)) (file string) {
	f := l.f
	f.Helper()
	l.serveRetaining(f.id+"-quick", map[string]string{})
	l.serveRetaining(f.id+"-slow", map[string]string{
		harness.ParamHold: harness.HoldProvisioning,

		"csi.storage.k8s.io/provisioner-secret-name": "key", "csi.storage.k8s.io/provisioner-secret-namespace": f.id,
	})
	l.options.Patience = shortPatience
	l.start()
	f.addClaim("db", ofClass(f.id+"-quick"))
	f.addPod("db", "db")
	f.awaitScheduled("db", l)
	l.write("db")
	file, volume := l.fileOf("db"), f.volumeOf(upper, "db").Name
	f.deleteClaim("db")
	f.await("the lower claim to go", func() error { return is(len(f.claimsIn(untracked)), 0) })
	inBetween(volume)

	f.addClaim("db", ofClass(f.id+"-slow"))
	f.addPod("db", "db")
	f.awaitEvent("db", "ProvisioningFailed", "key")
	return file
}

// reserve gives a retained upper volume to a new claim.
func (f *fixture) reserve(volume, claim string) {
	f.Helper()
	patch := fmt.Appendf(nil, `{"spec":{"claimRef":{"name":%q,"uid":null,"resourceVersion":null}}}`, claim)
	need(upper.Client.CoreV1().PersistentVolumes().Patch(f.Context(), volume, types.MergePatchType, patch, metav1.PatchOptions{}))(f)
	f.addClaim(claim, ofClass(f.id+"-quick"), func(c *pvc) { c.Spec.VolumeName = volume })
	f.awaitBound(claim)
}

// awaitLowerClaimOf waits for a bound lower claim of an upper volume, and returns its name.
func (l *link) awaitLowerClaimOf(volume string) (name string) {
	l.f.Helper()
	l.f.await("the lower claim of "+volume, func() error {
		for _, c := range l.f.claimsIn(l.lower) {
			if c.Annotations["tandem.internal/upper-volume"] == volume && c.Status.Phase == corev1.ClaimBound {
				name = c.Name
			}
		}
		return is(name != "", true)
	})
	return name
}

const staysUntilBound = "stays until the disk that was begun for it is bound"

// The provisioner says nothing of a retry that goes well, so the claim still counts as failing, and is handed back.
func TestRetainedDirectorySurvivesASlowRetryForANewClaimOfItsName(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"handed back", "renamed", "lower claim deleted", "lower class deleted"} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			l, slow, api := f.link(untracked, nil).withDefaults(), f.id+"-slow", untracked.Client
			file := l.failBesideARetainedDirectory(func(volume string) {
				if name == "renamed" {
					f.reserve(volume, "old")
					l.awaitLowerClaimOf(volume)
				}
			})
			key := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "key"}}
			need(api.CoreV1().Secrets(f.id).Create(f.Context(), key, metav1.CreateOptions{}))(f)
			f.await("the retry", func() error { return is(untracked.disks.Held(slow), 1) })
			lower := f.claimIn(untracked, "db").UID
			f.awaitEvent("db", "WaitingForLowerCluster", staysUntilBound)
			switch name {
			case "lower claim deleted":
				f.must(api.CoreV1().PersistentVolumeClaims(f.id).Delete(f.Context(), "db", metav1.DeleteOptions{}))
			case "lower class deleted":
				f.must(api.StorageV1().StorageClasses().Delete(f.Context(), slow, metav1.DeleteOptions{}))
				fallthrough
			case "renamed":
				f.deleteClaim("db")
			}
			// A later claim's events follow those deletions in both watches, so the syncer has seen them once it is Bound.
			f.addClaim("later", ofClass(f.id+"-quick"))
			f.addPod("later", "later")
			f.awaitBound("later")

			untracked.disks.Release(slow)
			f.await("the new disk to be retained", func() error {
				disk, err := api.CoreV1().PersistentVolumes().Get(f.Context(), "pvc-"+string(lower), metav1.GetOptions{})
				if err != nil {
					return err
				}
				return is(disk.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
			})
			f.check("the retained file", is(string(need(os.ReadFile(file))(f)), "db"))
		})
	}
}

func TestLowerClaimThatIsNeverBoundKeepsNobodyFromARetainedDirectory(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, nil).withDefaults()
	var retained string
	l.failBesideARetainedDirectory(func(volume string) { retained = volume })
	f.deleteClaim("db")
	f.reserve(retained, "db")
	l.checkHolds(l.awaitLowerClaimOf(retained), "db")
}
