package placement

import (
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

// The provisioner says nothing of a retry that goes well, so the claim still counts as failing.
func TestRetainedDirectorySurvivesASlowRetryForANewClaimOfItsName(t *testing.T) {
	f := setUp(t)
	l := f.link(untracked, nil).withDefaults()
	quick, slow := f.id+"-quick", f.id+"-slow"
	l.serveRetaining(quick, map[string]string{})
	l.serveRetaining(slow, map[string]string{
		harness.ParamHold: harness.HoldProvisioning,

		"csi.storage.k8s.io/provisioner-secret-name": "key", "csi.storage.k8s.io/provisioner-secret-namespace": f.id,
	})
	l.start()
	f.addClaim("db", ofClass(quick))
	f.addPod("db", "db")
	f.awaitScheduled("db", l)
	l.write("db")
	file := l.fileOf("db")
	f.deleteClaim("db")
	f.await("the lower claim to go", func() error { return is(len(f.claimsIn(untracked)), 0) })

	f.addClaim("db", ofClass(slow))
	f.addPod("db", "db")
	f.awaitEvent("db", "ProvisioningFailed", "key")
	key := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "key"}}
	need(untracked.Client.CoreV1().Secrets(f.id).Create(f.Context(), key, metav1.CreateOptions{}))(f)
	f.await("the retry", func() error { return is(untracked.disks.Held(slow), 1) })
	lower := f.claimIn(untracked, "db").UID
	f.awaitEvent("db", "WaitingForLowerCluster", "stays until the disk that was begun for it is bound")

	untracked.disks.Release(slow)
	f.awaitScheduled("db", l)
	f.check("the lower claim", is(f.claimIn(untracked, "db").UID, lower))
	f.check("the retained file", is(string(need(os.ReadFile(file))(f)), "db"))
}
