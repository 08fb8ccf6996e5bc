package inspect_test

import (
	"strings"
	"testing"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/inspect"
)

func TestEachStateIsListedAndExplained(t *testing.T) {
	served := func(then func(f *fixture, volume string)) func(*fixture) {
		return func(f *fixture) {
			f.upper.addClaim("db", "disks")
			then(f, f.upper.claim("db").Spec.VolumeName)
		}
	}
	for name, c := range map[string]struct {
		arrange func(*fixture)
		// listed is what the upper cluster shows, and described what both do.
		listed, described  inspect.State
		waitsFor, commands string
	}{
		"bound":        {served(func(*fixture, string) {}), inspect.Bound, inspect.Bound, "", ""},
		"without disk": {func(f *fixture) { f.upper.addClaim("db", "late") }, inspect.BoundWithoutDisk, inspect.BoundWithoutDisk, "a lower pod", "lower describe"},
		"no syncer":    {func(f *fixture) { f.stop(); f.upper.addClaim("db", "disks") }, inspect.Pending, inspect.Pending, "a syncer", "upper describe"},
		"no pod": {func(f *fixture) {
			f.upper.addClass("waits", syncer.Provisioner, storagev1.VolumeBindingWaitForFirstConsumer)
			f.upper.addClaim("db", "waits")
		}, inspect.Pending, inspect.Pending, "a pod", "upper describe"},
		"no provisioner": {func(f *fixture) { f.lower.fake.Pause(fakecluster.Provisioner); f.upper.addClaim("db", "disks") },
			inspect.Pending, inspect.Pending, "the lower cluster", "lower describe"},
		"lost unnoticed": {served(func(f *fixture, _ string) { f.destroyDisk("db") }), inspect.Bound, inspect.Lost, "its disk", "upper get"},
		"lost, and a stranger has the name": {served(func(f *fixture, _ string) { f.destroyDisk("db"); f.lower.addClaim("db", "disks"); f.start() }),
			inspect.Lost, inspect.Lost, "its disk was not kept", "upper get"},
		"upper volume gone": {served(func(f *fixture, volume string) { f.stop(); f.upper.forceOutVolume(volume) }), inspect.Lost, inspect.Lost, "upper volume", "upper describe"},
		"deleted below": {served(func(f *fixture, _ string) { f.stop(); f.lower.deleteClaim("db") }),
			inspect.Bound, inspect.Bound, "which somebody has deleted", "lower describe, upper patch"},
		"unmarked": {served(func(f *fixture, _ string) {
			f.lower.patchClaim("db", `{"metadata":{"labels":null,"annotations":{"tandem.internal/record":null}}}`)
		}),
			inspect.Bound, inspect.Bound, "consent", "lower annotate"},
		"damaged above": {served(func(f *fixture, volume string) {
			f.upper.patchVolume(volume, types.MergePatchType, `{"metadata":{"annotations":{"tandem.internal/record":"{\"version\":9}"}}}`)
		}), inspect.Damaged, inspect.Damaged, "format version 9", ""},
		"damaged below": {served(func(f *fixture, _ string) {
			f.lower.patchClaim("db", `{"metadata":{"annotations":{"tandem.internal/record":"{"}}}`)
		}),
			inspect.Bound, inspect.Damaged, "cannot be read", ""},
		"retired": {served(func(f *fixture, _ string) {
			_, err := f.running.Retire(f.Context(), syncer.RetireOptions{})
			must(f.T, err)
		}), inspect.Retired, inspect.Retired, "let go", ""},
		"wrong lower cluster": {served(func(f *fixture, _ string) { f.lower = newSite(f.T) }), inspect.Bound, inspect.Bound, "this is another", ""},
	} {
		t.Run(name, func(t *testing.T) {
			withSyncer(t, func(f *fixture) {
				c.arrange(f)
				all, err := inspect.Claims(f.Context(), f.upper.Cluster, "")
				if err != nil || len(all) != 1 || all[0].State != c.listed {
					f.Fatalf("got %+v and error %v, want one claim that is %s", all, err, c.listed)
				}
				if d, err := inspect.Describe(f.Context(), f.upper.Cluster, syncer.Cluster{}, cache.NewObjectName("default", "db")); err != nil || d.Summary.State != c.listed {
					f.Errorf("without the lower cluster: got %+v and error %v", d.Summary, err)
				}
				d := f.describe("db")
				if d.Summary.State != c.described || !strings.Contains(d.WaitsFor, c.waitsFor) || (c.waitsFor == "") != (d.WaitsFor == "") || verbs(d.Next) != c.commands {
					f.Errorf("it is %s, waits for %q, and the advice is %+v", d.Summary.State, d.WaitsFor, d.Next)
				}
				f.follow(d.Next)
			})
		})
	}
}

func TestClaimSaysWhereItsDiskIs(t *testing.T) {
	withSyncer(t, func(f *fixture) {
		f.upper.addClaim("db", "disks")
		d, disk := f.describe("db"), f.lower.claim("db").Spec.VolumeName
		if c := d.Summary; c.Owner != owner || c.LowerNamespace != "default" || c.LowerClaim != "db" || c.LowerVolume != disk || c.Size.String() != "1Gi" ||
			d.UpperVolume.Name != c.UpperVolume || d.LowerClaim.UID != f.lower.claim("db").UID || d.LowerVolume.Name != disk {
			f.Errorf("got %+v", d)
		}
		if all, err := inspect.Claims(f.Context(), f.upper.Cluster, "kube-system"); err != nil || len(all) > 0 {
			f.Errorf("another namespace has %v, and error %v", all, err)
		}
	})
}

func TestOtherClaimsAreNeitherListedNorDescribed(t *testing.T) {
	withSyncer(t, func(f *fixture) {
		f.upper.addClass("own", driver, storagev1.VolumeBindingImmediate)
		f.upper.addClaim("db", "own")
		if all, err := inspect.Claims(f.Context(), f.upper.Cluster, ""); err != nil || len(all) > 0 {
			f.Errorf("got %v and error %v", all, err)
		}
		if _, err := inspect.Describe(f.Context(), f.upper.Cluster, f.lower.Cluster, cache.NewObjectName("default", "db")); err == nil || !strings.Contains(err.Error(), "no syncer serves") {
			f.Errorf("got error %v", err)
		}
		if _, err := inspect.Describe(f.Context(), f.upper.Cluster, f.lower.Cluster, cache.NewObjectName("default", "absent")); !apierrors.IsNotFound(err) {
			f.Errorf("got error %v, want NotFound", err)
		}
		if _, err := inspect.Claims(f.Context(), syncer.Cluster{}, ""); err == nil || !strings.Contains(err.Error(), "upper.Client is nil") {
			f.Errorf("got error %v", err)
		}
	})
}
