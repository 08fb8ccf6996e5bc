package fakecluster_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/internal/fakecluster"
)

func TestObserverSeesALifeStepByStep(t *testing.T) {
	f := newFixture(t, fakecluster.Options{})
	var got []string
	f.Observe(func(change fakecluster.Change) {
		state := "gone"
		switch obj := change.New.(type) {
		case *corev1.PersistentVolumeClaim:
			state = string(obj.Status.Phase)
			same(t, "snapshot", f.Claims()[0], obj)
		case *corev1.PersistentVolume:
			state = string(obj.Status.Phase)
		}
		if change.Old == nil {
			state = "new"
		}
		got = append(got, fmt.Sprint(change.Client, " ", change.Resource, " ", state))
	})
	f.OnDestroy(func(disk fakecluster.Disk) {
		got = append(got, fmt.Sprint("destroyed ", disk.Claim, " of a volume that is ", f.Volume(disk.Volume).Status.Phase))
	})
	f.create("db", "fast")
	f.Settle()
	f.delete("db")
	f.Settle()
	if diff := cmp.Diff([]string{
		"user persistentvolumeclaims new",
		"binder persistentvolumeclaims Pending",
		"provisioner persistentvolumes new",
		"binder persistentvolumes Bound",
		"binder persistentvolumeclaims Pending",
		"binder persistentvolumeclaims Bound",
		"user persistentvolumeclaims Bound",
		"protection persistentvolumeclaims gone",
		"binder persistentvolumes Released",
		"destroyed default/db of a volume that is Released",
		"provisioner persistentvolumes Released",
		"protection persistentvolumes Released",
		"provisioner persistentvolumes gone",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestPausedControllerLagsAndCatchesUp(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.Pause(fakecluster.Provisioner)
		created := f.create("db", "fast")
		synctest.Wait()
		same(t, "the binder went on", f.Claim("default", "db").ResourceVersion != created.ResourceVersion, true)
		same(t, "disks", len(f.Disks()), 0)
		f.Resume(fakecluster.AllControllers)
		synctest.Wait()
		same(t, "phase", f.Claim("default", "db").Status.Phase, corev1.ClaimBound)
	})
}

func TestDisabledControllerNeverRuns(t *testing.T) {
	f := newFixture(t, fakecluster.Options{Disabled: fakecluster.Binder | fakecluster.Protection})
	f.create("db", "fast")
	f.delete("db")
	f.Resume(fakecluster.AllControllers)
	same(t, "took a step", f.Step(), false)
}

func TestNameAndSeedDetermineEverything(t *testing.T) {
	story := func(name string, seed uint64) string {
		f := newFixture(t, fakecluster.Options{Name: name, Seed: seed})
		var story strings.Builder
		f.Observe(func(c fakecluster.Change) { fmt.Fprintln(&story, c.Client, c.New.GetName(), c.New.GetUID()) })
		for i := range 10 {
			f.create(fmt.Sprint("provisioned-", i), "fast")
			f.create(fmt.Sprint("static-", i), "")
			volume := newVolume("static")
			volume.Name, volume.GenerateName, volume.Spec.Capacity = "", "static-", size(fmt.Sprint(1+i%3, "Gi"))
			must(f.volumes.Create(t.Context(), volume, metav1.CreateOptions{}))
		}
		f.Settle()
		for _, claim := range f.Claims() {
			same(t, claim.Name, claim.Status.Phase, corev1.ClaimBound)
		}
		return story.String()
	}
	first := story("lower", 1)
	same(t, "the same again", story("lower", 1), first)
	for _, other := range []string{story("upper", 1), story("lower", 2), story("", 1)} {
		same(t, "shares a UID", strings.Contains(first, strings.Fields(other)[2]), false)
	}
}

func TestDiskKeepsItsRecord(t *testing.T) {
	f := newFixture(t, fakecluster.Options{})
	claim := f.create("db", "fast")
	f.Settle()
	handle := f.diskOf("db").Handle
	check(f.WriteDisk(handle, "data"))
	must(f.claims.Patch(t.Context(), "db", types.MergePatchType,
		[]byte(`{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}`), metav1.PatchOptions{}))
	f.Settle()
	f.delete("db")
	f.Settle()

	want := fakecluster.Disk{
		Driver: driver, Handle: handle, Volume: "pvc-" + string(claim.UID), ClaimUID: claim.UID,
		Bytes: 2 << 30, Content: "data", Destroyed: true,
	}
	want.Claim.Namespace, want.Claim.Name = "default", "db"
	same(t, "disk", f.Disks()[0], want)
	same(t, "can be written", f.WriteDisk(handle, "more") == nil, false)
}

func TestCloneWaitsForItsSource(t *testing.T) {
	f := newFixture(t, fakecluster.Options{})
	clone := newClaim("clone", "fast")
	clone.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "db"}
	must(f.claims.Create(t.Context(), clone, metav1.CreateOptions{}))
	f.Settle()
	same(t, "disks", len(f.Disks()), 0)
	f.create("db", "fast")
	for len(f.Disks()) == 0 && f.Step() {
		same(t, "the clone's volume", f.Claim("default", "clone").Spec.VolumeName, "")
	}
	check(f.WriteDisk(f.Disks()[0].Handle, "data"))
	f.Settle()
	same(t, "content", f.diskOf("clone").Content, "data")
}
