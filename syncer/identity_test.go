package syncer_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

// admin acts on a cluster inside a bubble, and lets each act play out.
type admin struct {
	*testing.T
	*fakecluster.Cluster
}

func newAdmins(t *testing.T) (upper, lower admin) {
	up, down := newClusters(t)
	return admin{t, up}, admin{t, down}
}

func (a admin) done(err error) {
	a.Helper()
	must(a, err)
	settle()
}

func (a admin) createVolume(volume *corev1.PersistentVolume) {
	_, err := a.Client("admin").CoreV1().PersistentVolumes().Create(a.Context(), volume, metav1.CreateOptions{})
	a.done(err)
}

func (a admin) addNFS(name, class, path string, policy corev1.PersistentVolumeReclaimPolicy) {
	claim := newClaim("").Spec
	a.createVolume(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		StorageClassName: class, PersistentVolumeReclaimPolicy: policy, AccessModes: claim.AccessModes, Capacity: claim.Resources.Requests,
		PersistentVolumeSource: corev1.PersistentVolumeSource{NFS: &corev1.NFSVolumeSource{Server: "nfs.example.com", Path: path}},
	}})
}

// addClaim returns the name of the volume that the claim gets.
func (a admin) addClaim(name, class, volume string) string {
	claim := newClaim(name)
	claim.Spec.StorageClassName, claim.Spec.VolumeName = &class, volume
	create(a, a.Client("admin"), claim)
	settle()
	return a.Claim("default", name).Spec.VolumeName
}

func (a admin) deleteClaim(name string) {
	a.done(a.Client("admin").CoreV1().PersistentVolumeClaims("default").Delete(a.Context(), name, metav1.DeleteOptions{}))
}

func (a admin) deleteVolume(name string) {
	a.done(a.Client("admin").CoreV1().PersistentVolumes().Delete(a.Context(), name, metav1.DeleteOptions{}))
}

func (a admin) patchVolume(name, patch string) {
	_, err := a.Client("admin").CoreV1().PersistentVolumes().Patch(a.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	a.done(err)
}

const clearClaimRef = `{"spec":{"claimRef":null}}`

func servePair(upper, lower admin, options syncer.Options) (*syncer.Syncer, func()) {
	defer settle()
	return serve(upper, connect(upper.Cluster), connect(lower.Cluster), options)
}

func staticOptions() syncer.Options {
	options := validOptions()
	options.Classes["disks"] = ""
	return options
}

func TestProjectionFollowsAVolumeThatIsReplacedUnderItsName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		options := validOptions()
		options.Projection = &syncer.ProjectionOptions{}
		for _, path := range []string{"/old", "/new"} {
			upper.addNFS("files", "", path, "Retain")
			upper.addClaim("db", "", "files")
			s, stop := servePair(upper, lower, options)
			_, err := s.PreparePod(t.Context(), podWith("db"))
			must(t, err)
			if got := lower.Volume(lower.Claim("default", "db").Spec.VolumeName).Spec.NFS.Path; got != path {
				t.Errorf("the pod gets %s, want %s", got, path)
			}
			stop()
			upper.deleteClaim("db")
			upper.deleteVolume("files")
		}
	})
}

func TestReusedStaticDiskBelongsToItsLastUpperVolumeOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		lower.addNFS("static", "", "/x", "Retain")
		_, stop := servePair(upper, lower, staticOptions())
		var volumes []string
		for _, name := range []string{"first", "last"} {
			volumes = append(volumes, upper.addClaim(name, "disks", ""))
			upper.deleteClaim(name)
			lower.patchVolume("static", clearClaimRef)
		}
		stop()
		s, _ := servePair(upper, lower, staticOptions())
		if stats := s.Stats(); stats.Writes != 0 || stats.Lost != 1 || stats.Retained != 1 {
			t.Errorf("after a restart: %+v", stats)
		}
		for _, volume := range volumes {
			upper.patchVolume(volume, clearClaimRef)
			upper.addClaim(volume, "disks", volume)
		}
		if _, err := s.PreparePod(t.Context(), podWith(volumes[0])); !errors.Is(err, syncer.ErrPermanent) {
			t.Errorf("the first volume gave %v, want it lost", err)
		}
		_, err := s.PreparePod(t.Context(), podWith(volumes[1]))
		must(t, err)
	})
}

func TestStrangersNamesakeOfARetainedDiskIsNotTouched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		lower.addNFS("static", "", "/x", "Retain")
		_, stop := servePair(upper, lower, staticOptions())
		upper.addClaim("db", "disks", "")
		upper.deleteClaim("db")
		stop()
		lower.deleteVolume("static")
		lower.addNFS("static", "", "/x", "Delete")
		before := lower.Volume(lower.addClaim("db", "", "")).ResourceVersion
		s, _ := servePair(upper, lower, staticOptions())
		if after := lower.Volume("static"); after.ResourceVersion != before || s.Stats().Lost != 1 {
			t.Errorf("got %+v, and the stranger's volume is now %v", s.Stats(), after)
		}
	})
}

func TestVolumeRestoredIntoTheSameClusterAheadOfItsClaimIsHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		_, stop := servePair(upper, lower, validOptions())
		backup := upper.Volume(upper.addClaim("db", "disks", "")).DeepCopy()
		stop()
		time.Sleep(time.Hour)
		upper.deleteClaim("db")
		upper.patchVolume(backup.Name, `{"metadata":{"finalizers":null}}`)
		upper.deleteVolume(backup.Name)
		backup.UID, backup.ResourceVersion = "", ""
		upper.createVolume(backup)

		s, _ := servePair(upper, lower, validOptions())
		upper.addClaim("db", "disks", backup.Name)
		if stats := s.Stats(); stats.Bound != 1 || lower.Disks()[0].Destroyed {
			t.Fatalf("got %+v and %+v", stats, lower.Disks())
		}
		upper.deleteClaim("db")
		if !lower.Disks()[0].Destroyed {
			t.Error("the disk outlived a real release")
		}
	})
}

func TestRetiringWithAWrongClusterSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		wrongUpper, wrongLower := newAdmins(t)
		_, stop := servePair(upper, lower, validOptions())
		upper.addClaim("db", "disks", "")
		stop()
		for _, c := range []struct {
			upper, lower admin
			want         string
		}{{wrongUpper, lower, "another upper cluster"}, {upper, wrongLower, "not the lower cluster"}} {
			s, err := syncer.New(connect(c.upper.Cluster), connect(c.lower.Cluster), validOptions())
			must(t, err)
			if _, err := s.Retire(t.Context(), syncer.RetireOptions{}); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want an error with %q", err, c.want)
			}
			if lower.Claim("default", "db").Labels["tandem.internal/owner"] == "" {
				t.Fatal("the lower claim lost its mark")
			}
		}
	})
}

func TestFreeVolumeThatTheBinderWillNotUseDoesNotHoldUpAPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up, _ := newCluster(t, syncer.Provisioner, storagev1.VolumeBindingWaitForFirstConsumer)
		down, _ := newCluster(t, driver, storagev1.VolumeBindingImmediate)
		upper := admin{t, up}
		upper.addNFS("free", "disks", "/x", "Retain")
		s, _ := servePair(upper, admin{t, down}, validOptions())
		upper.addClaim("db", "disks", "")
		_, _ = s.PreparePod(t.Context(), podWith("db")) // It has the volume made, which the binder has yet to bind.
		settle()
		_, err := s.PreparePod(t.Context(), podWith("db"))
		must(t, err)
	})
}

func TestProvisioningThatTimesOutIsNotStartedAgain(t *testing.T) {
	for message, wantNode := range map[string]string{"rpc error: code = DeadlineExceeded desc = slow": "virtual", "rpc error: code = Internal desc = broken": ""} {
		synctest.Test(t, func(t *testing.T) {
			up, _ := newCluster(t, syncer.Provisioner, storagev1.VolumeBindingWaitForFirstConsumer)
			down, _ := newCluster(t, "slow.example.com", storagev1.VolumeBindingImmediate)
			servePair(admin{t, up}, admin{t, down}, validOptions())
			claim := newClaim("db")
			claim.Annotations = map[string]string{"volume.kubernetes.io/selected-node": "virtual"}
			create(t, up.Client("user"), claim)
			synctest.Wait()
			_, err := down.Client("driver").CoreV1().Events("default").Create(t.Context(), &corev1.Event{
				ObjectMeta: metav1.ObjectMeta{Name: "db.1"}, Type: corev1.EventTypeWarning, Reason: "ProvisioningFailed", Message: message,
				InvolvedObject: corev1.ObjectReference{Kind: "PersistentVolumeClaim", Namespace: "default", Name: "db", UID: down.Claim("default", "db").UID},
			}, metav1.CreateOptions{})
			admin{t, down}.done(err)
			if node := up.Claim("default", "db").Annotations["volume.kubernetes.io/selected-node"]; node != wantNode {
				t.Errorf("after %q the selected node is %q, want %q", message, node, wantNode)
			}
		})
	}
}

func TestUnrecordedDiskIsFoundThoughTheInformerLacksIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up, _ := newCluster(t, syncer.Provisioner, storagev1.VolumeBindingImmediate)
		down, _ := newCluster(t, driver, storagev1.VolumeBindingWaitForFirstConsumer)
		upper, lower, below := admin{t, up}, admin{t, down}, connect(down)
		options := validOptions()
		options.DisableLowerFinalizer = true
		s, _ := serve(t, connect(up), below, options)
		upper.addClaim("db", "disks", "")
		below.Client.(*fakecluster.Client).HoldWatches(fakecluster.Volumes)
		_, err := down.Client("scheduler").CoreV1().PersistentVolumeClaims("default").Patch(t.Context(), "db", types.MergePatchType,
			[]byte(`{"metadata":{"annotations":{"volume.kubernetes.io/selected-node":"real"}}}`), metav1.PatchOptions{})
		lower.done(err)
		disk := down.Claim("default", "db").Spec.VolumeName
		lower.patchVolume(disk, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
		lower.deleteClaim("db")
		if claim := down.Claim("default", "db"); s.Stats().Lost != 0 || claim == nil || claim.Spec.VolumeName != disk {
			t.Errorf("got %+v, and lower claim %v", s.Stats(), claim)
		}
	})
}
