package e2e

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

func TestExpansionGoesDownAndItsProgressComesUp(t *testing.T) {
	f := setUp(t, classes{lower: param(harness.ParamHold, harness.HoldResizing)})
	r := f.start()
	volume, data := f.provision("db")
	f.up.resize("db", "3Gi")
	claim := f.up.awaitClaim("db", "to show the resize", func(c *pvc) bool { return condition(c, corev1.PersistentVolumeClaimResizing) != nil })
	equal(t, "capacity while resizing", claim.Status.Capacity.Storage().String(), "1Gi")
	if upper.RecoversFromFailedResize() && lower.RecoversFromFailedResize() {
		equal(t, "allocated", claim.Status.AllocatedResources.Storage().String(), "3Gi")
	}
	lower.disks.Release(f.id)
	f.up.awaitCapacity("db", "3Gi")
	f.up.awaitVolume(volume, "to have 3Gi", func(v *pv) bool { return v.Spec.Capacity.Storage().String() == "3Gi" })
	data.assertIntact()
	r.assertQuiet()
}

func TestRefusedResizeIsShownAndALowerRequestRecovers(t *testing.T) {
	t.Parallel()
	t.Run("by the driver", func(t *testing.T) {
		f := setUp(t, classes{lower: param(harness.ParamMaxSize, "4Gi")})
		f.start()
		f.provision("db")
		f.up.resize("db", "9Gi")
		f.up.awaitEvent("db", "VolumeResizeFailed", "lower claim "+f.id+"/db")
		if !upper.RecoversFromFailedResize() || !lower.RecoversFromFailedResize() {
			return // Before 1.32 no request can be lowered, in one cluster either.
		}
		f.up.awaitClaim("db", "to show the refusal", func(c *pvc) bool {
			return condition(c, corev1.PersistentVolumeClaimControllerResizeError) != nil &&
				c.Status.AllocatedResourceStatuses[corev1.ResourceStorage] == corev1.PersistentVolumeClaimControllerResizeInfeasible
		})
		f.up.resize("db", "2Gi")
		f.up.awaitCapacity("db", "2Gi")
	})
	t.Run("by the API server", func(t *testing.T) {
		f := setUp(t, classes{})
		harness.MutatingWebhook(t, lower.Cluster, "persistentvolumeclaims", harness.InNamespace(f.id), func(c *pvc) error {
			if c.Spec.Resources.Requests.Storage().String() == "9Gi" {
				return errors.New("over budget")
			}
			return nil
		})
		f.start()
		f.provision("db")
		f.up.resize("db", "9Gi")
		f.up.awaitEvent("db", "RequestRefused", "over budget")
		f.up.awaitClaim("db", "to show the refusal", func(c *pvc) bool {
			refusal := condition(c, corev1.PersistentVolumeClaimControllerResizeError)
			return refusal != nil && strings.Contains(refusal.Message, "over budget")
		})
		f.up.patchClaim("db", `{"metadata":{"labels":{"still":"follows"}}}`)
		f.down.awaitClaim("db", "to get the label", func(c *pvc) bool { return c.Labels["still"] == "follows" })
		if upper.RecoversFromFailedResize() {
			f.up.resize("db", "2Gi")
			f.up.awaitCapacity("db", "2Gi")
		}
	})
}

func TestModesGoDown(t *testing.T) {
	f := setUp(t, classes{})
	f.start()
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany, corev1.ReadOnlyMany}
	f.provision("db", func(c *pvc) { c.Spec.AccessModes, c.Spec.VolumeMode = modes, ptr.To(corev1.PersistentVolumeBlock) })
	below := f.down.claim("db").Spec
	equal(t, "access modes went down", slices.Equal(below.AccessModes, modes), true)
	equal(t, "volume mode", *below.VolumeMode, corev1.PersistentVolumeBlock)
}

func TestAttributeClassGoesDown(t *testing.T) {
	if !lower.ServesAttributesClasses() {
		t.Skip("the stock CSI programs apply attribute classes from Kubernetes 1.34")
	}
	f := setUp(t, classes{})
	f.options.AttributeClasses = map[string]string{}
	for _, tier := range []string{"-silver", "-gold"} {
		f.must(lower.AddAttributesClass(t.Context(), f.id+tier+"-below", harness.Driver))
		f.options.AttributeClasses[f.id+tier] = f.id + tier + "-below"
	}
	r := f.start()
	volume, _ := f.provision("db", func(c *pvc) { c.Spec.VolumeAttributesClassName = ptr.To(f.id + "-silver") })
	equal(t, "attribute class", *f.down.claim("db").Spec.VolumeAttributesClassName, f.id+"-silver-below")

	f.up.patchClaim("db", `{"spec":{"volumeAttributesClassName":%q}}`, f.id+"-gold")
	f.up.awaitClaim("db", "to have the new attribute class", func(c *pvc) bool {
		return ptr.Deref(c.Status.CurrentVolumeAttributesClassName, "") == f.id+"-gold" && c.Status.ModifyVolumeStatus == nil
	})
	equal(t, "lower attribute class", *f.down.claim("db").Spec.VolumeAttributesClassName, f.id+"-gold-below")
	f.up.awaitVolume(volume, "to have the new attribute class", func(v *pv) bool { return *v.Spec.VolumeAttributesClassName == f.id+"-gold" })
	r.assertQuiet()

	f.up.patchClaim("db", `{"spec":{"volumeAttributesClassName":"unlisted"}}`)
	f.up.awaitEvent("db", "Unservable", `no lower attribute class for "unlisted"`)
	f.up.addClaim("new", func(c *pvc) { c.Spec.VolumeAttributesClassName = ptr.To("unlisted") })
	f.up.awaitEvent("new", "Unservable", `no lower attribute class for "unlisted"`)
	equal(t, "lower claims", len(f.down.allClaims()), 1)
}

func TestLabelsAndAnnotationsFollow(t *testing.T) {
	f := setUp(t, classes{})
	f.options.CopyKey = func(key string) bool { return key != "private" }
	r := f.start()
	f.provision("db", selectedFor(f.id), func(c *pvc) {
		c.Labels = map[string]string{"app": "db", "old": "x", "private": "x", "tandem.internal/owner": "forged"}
		c.Annotations["note"], c.Annotations["private"] = "one", "x"
		c.Finalizers = []string{"example.com/upper"}
		c.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Thing", Name: "thing", UID: "1"}}
	})
	below := f.down.claim("db")
	equal(t, "labels", below.Labels["app"]+below.Labels["old"]+below.Labels["private"], "dbx")
	equal(t, "owner", below.Labels["tandem.internal/owner"], f.id)
	equal(t, "annotations", below.Annotations["note"]+below.Annotations["private"]+below.Annotations[selectedNode], "one")
	equal(t, "finalizers", strings.Join(slices.Sorted(slices.Values(below.Finalizers)), " "), "kubernetes.io/pvc-protection "+lowerFinalizer)
	equal(t, "owners", len(below.OwnerReferences), 0)

	f.down.patchClaim("db", `{"metadata":{"labels":{"backup":"daily"},"annotations":{"backup":"done"}}}`)
	r.stop()
	f.up.patchClaim("db", `{"metadata":{"labels":{"app":"web","old":null},"annotations":{"note":null,"new":"two"}}}`)
	f.start()
	below = f.down.awaitClaim("db", "to follow", func(c *pvc) bool { return c.Labels["app"] == "web" })
	equal(t, "removed keys", below.Labels["old"]+below.Annotations["note"], "")
	equal(t, "added key", below.Annotations["new"], "two")
	equal(t, "the lower cluster's keys", below.Labels["backup"]+below.Annotations["backup"], "dailydone")
	equal(t, "what came up", f.up.claim("db").Labels["backup"], "")
}

func TestExtremeClaimsAreServed(t *testing.T) {
	f := setUp(t, classes{})
	f.options.MapNamespace = func(string) string { return f.id + "-shared" }
	r := f.start()
	long := strings.Repeat("a", 235) + "." + strings.Repeat("b", 17)
	f.up.addClaim(long, func(c *pvc) { c.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod} })
	f.up.addClaim("odd-size", func(c *pvc) {
		c.Spec.Resources = corev1.VolumeResourceRequirements{Requests: storage("1.5G"), Limits: storage("2G")}
	})
	f.up.addClaim("bulky", func(c *pvc) { c.Annotations = map[string]string{"big": strings.Repeat("x", 255<<10), "small": "x"} })
	r.awaitBound(3)
	f.up.awaitEvent("bulky", "Unservable", "annotations [big] do not fit")
	r.assertQuiet()
}

func TestWebhookBelowCausesNoWriteLoop(t *testing.T) {
	f := setUp(t, classes{})
	harness.MutatingWebhook(t, lower.Cluster, "persistentvolumeclaims", harness.InNamespace(f.id), func(c *pvc) error {
		c.Labels["app"], c.Labels["injected"] = "overruled", "true"
		delete(c.Annotations, "note")
		if c.Spec.Resources.Requests.Storage().Cmp(storage("4Gi")[corev1.ResourceStorage]) < 0 {
			c.Spec.Resources.Requests = storage("4Gi")
		}
		return nil
	})
	r := f.start()
	f.provision("db", func(c *pvc) { c.Labels, c.Annotations = map[string]string{"app": "db"}, map[string]string{"note": "x"} })
	f.up.awaitCapacity("db", "4Gi")
	f.up.resize("db", "2Gi")
	f.up.patchClaim("db", `{"metadata":{"labels":{"more":"x"}}}`)
	f.down.awaitClaim("db", "to get the label", func(c *pvc) bool { return c.Labels["more"] == "x" })
	r.assertQuiet()
	equal(t, "writes", len(r.requests().Writes()), 5)
	none(t, "refused requests", r.requests().Refused())
}

func TestUpperNamespacesShareALowerOneThatIsCreated(t *testing.T) {
	f := setUp(t, classes{})
	a, b, unserved := f.up, f.up.in(upper.Namespace(t)), f.up.in(upper.Namespace(t))
	shared := f.down.in(f.id + "-shared")
	f.options.MapNamespace = func(string) string { return shared.namespace }
	f.options.ServeNamespace = func(namespace string) bool { return namespace != unserved.namespace }
	for _, s := range []side{unserved, a, b} {
		s.addClaim("db", ofClass(f.id))
	}
	r := f.start()
	r.awaitBound(2)
	none(t, "refused requests", r.requests().Refused())
	equal(t, "lower claims", len(shared.allClaims()), 2)

	var data []file
	for _, s := range []side{a, b} {
		pod := r.preparePod(s.newPod("app", "db"))
		equal(t, "pod's namespace", pod.Namespace, shared.namespace)
		data = append(data, shared.write(pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName))
	}
	a.deleteClaim("db")
	data[0].awaitDestroyed()
	data[1].assertIntact()
}

func TestMissingLowerNamespaceIsAwaitedIfCreationIsOff(t *testing.T) {
	f := setUp(t, classes{})
	f.options.MapNamespace, f.options.DisableNamespaceCreation = func(string) string { return f.id + "-late" }, true
	r := f.start()
	f.up.addClaim("db")
	f.up.awaitEvent("db", "Unservable", "lower namespace "+f.id+"-late does not exist")
	none(t, "writes", r.requests().Writes())
	_, err := lower.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.id + "-late"}}, metav1.CreateOptions{})
	f.must(err)
	f.up.awaitBound("db")
}

func from(group, kind, name string) func(*pvc) {
	return func(c *pvc) {
		c.Spec.DataSourceRef = &corev1.TypedObjectReference{Kind: kind, Name: name}
		if group != "" {
			c.Spec.DataSourceRef.APIGroup = &group
		}
	}
}

func TestCloneGetsTheDataOfItsSource(t *testing.T) {
	f := setUp(t, classes{})
	f.options.MapNamespace = func(string) string { return f.id + "-mapped" }
	below := f.down.in(f.id + "-mapped")
	r := f.start()
	lowerName := func(claim string) string {
		f.up.awaitBound(claim)
		return r.preparePod(f.up.newPod("app", claim)).Spec.Volumes[0].PersistentVolumeClaim.ClaimName
	}
	f.up.addClaim("early", from("", "PersistentVolumeClaim", "db")) // It waits for its source.
	f.up.addClaim("db")
	data := below.write(lowerName("db"))
	f.up.addClaim("copy", func(c *pvc) {
		c.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "db"}
	})
	below.assertHolds(lowerName("copy"), data)
	spec := below.claim(lowerName("early")).Spec
	equal(t, "dataSource", spec.DataSource.Name, lowerName("db"))
	equal(t, "dataSourceRef", spec.DataSourceRef.Name, lowerName("db"))
}

func TestOtherDataSourcesGoThroughTheHookOrAreRefused(t *testing.T) {
	f := setUp(t, classes{})
	f.up.addVolume(f.id, func(v *pv) { v.Spec.StorageClassName = f.id + "-native" })
	f.up.addClaim("native", ofClass(f.id+"-native"))
	f.up.addClaim("clone", from("", "PersistentVolumeClaim", "native"))
	f.up.addClaim("snapshot", from("snapshot.storage.k8s.io", "VolumeSnapshot", "monday"))
	f.up.addClaim("populated", from("example.com", "Seed", "unknown"))
	r := f.start()
	f.up.awaitEvent("clone", "Unservable", "clone it where it lives")
	f.up.awaitEvent("snapshot", "Unservable", "Options.MapDataSource")
	none(t, "writes", r.requests().Writes())
	r.stop()

	f.options.MapDataSource = func(_ context.Context, _ *pvc, source corev1.TypedObjectReference) (corev1.TypedObjectReference, error) {
		if source.Name == "unknown" {
			return source, errors.New("no such seed below")
		}
		source.Name = "lower-" + source.Name
		return source, nil
	}
	r = f.start()
	spec := f.down.claim("snapshot").Spec
	equal(t, "data sources", spec.DataSource.Name+" "+spec.DataSourceRef.Name, "lower-monday lower-monday")
	f.up.awaitEvent("populated", "RequestRefused", "no such seed below")
	r.await("all three to wait", func(s syncer.Stats) bool { return s.Pending == 3 })
	equal(t, "lower claims", len(f.down.allClaims()), 1)
}
