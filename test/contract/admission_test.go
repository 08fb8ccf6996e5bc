package contract

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

func requestPatch(size string) string {
	return fmt.Sprintf(`{"spec":{"resources":{"requests":{"storage":%q}}}}`, size)
}

func affinityPatch(node string) string {
	return `{"spec":{"nodeAffinity":{"required":{"nodeSelectorTerms":[{"matchExpressions":[` +
		`{"key":"kubernetes.io/hostname","operator":"In","values":["` + node + `"]}]}]}}}}`
}

// raiseRequest waits until admission, which reads classes from a cache, allows it.
func (w *world) raiseRequest(name, size string) {
	w.Helper()
	harness.Eventually(w, "the resize to be allowed", func() error { return w.claims.tryPatch(name, requestPatch(size)) })
}

var admissionCases = []behaviour{
	{"new objects get their defaults", func(w *world) {
		c := w.addClaim("db", func(c *claim) { c.Status.Phase = corev1.ClaimBound })
		same(w, "claim's mode", c.Spec.VolumeMode, new(corev1.PersistentVolumeFilesystem))
		same(w, "claim's status", c.Status, corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending})
		same(w, "claim's finalizers", c.Finalizers, []string{claimProtection})
		v := w.addVolume(func(v *volume) { v.Status.Phase = corev1.VolumeBound })
		same(w, "volume's mode", v.Spec.VolumeMode, new(corev1.PersistentVolumeFilesystem))
		same(w, "volume's policy", v.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
		same(w, "volume's phase", v.Status.Phase, corev1.VolumePending)
		same(w, "volume's finalizers", v.Finalizers, []string{volumeProtection})
		class := w.addClass(unserved)
		same(w, "class's policy", class.ReclaimPolicy, new(corev1.PersistentVolumeReclaimDelete))
		same(w, "class's mode", class.VolumeBindingMode, new(storagev1.VolumeBindingImmediate))
		w.refused("a new provisioner", w.classes().tryPatch(class.Name, `{"provisioner":"other"}`), metav1.StatusReasonInvalid)
	}},
	// No other case leaves a claim's class open.
	{"only a claim that leaves its class open gets the default", func(w *world) {
		open := func(c *claim) { c.Spec.StorageClassName = nil }
		same(w, "class while there is no default", w.addClaim("early", open).Spec.StorageClassName, nil)
		class := w.addClass(unserved, func(class *storagev1.StorageClass) {
			class.Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
		})
		early := w.claims.await("early", "to get a class", func(c *claim) bool { return c.Spec.StorageClassName != nil })
		same(w, "class given later", early.Spec.StorageClassName, &class.Name)
		same(w, "class given at once", w.addClaim("late", open).Spec.StorageClassName, &class.Name)
		same(w, "no class", w.addClaim("none", func(c *claim) { c.Spec.StorageClassName = new("") }).Spec.StorageClassName, new(""))
		beta := w.addClaim("beta", open, func(c *claim) { c.Annotations = map[string]string{corev1.BetaStorageClassAnnotation: "old"} })
		same(w, "class beside the beta annotation", beta.Spec.StorageClassName, nil)
	}},
	{"the two fields for a data source fill each other in", func(w *world) {
		source := &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "db"}
		ref := &corev1.TypedObjectReference{Kind: "PersistentVolumeClaim", Name: "db"}
		same(w, "dataSourceRef", w.addClaim("a", func(c *claim) { c.Spec.DataSource = source }).Spec.DataSourceRef, ref)
		same(w, "dataSource", w.addClaim("b", func(c *claim) { c.Spec.DataSourceRef = ref }).Spec.DataSource, source)
		unknown := &corev1.TypedLocalObjectReference{APIGroup: new("example.com"), Kind: "Backup", Name: "db"}
		same(w, "an unknown dataSource", w.addClaim("c", func(c *claim) { c.Spec.DataSource = unknown }).Spec.DataSource, nil)
	}},
	{"malformed claims are refused", func(w *world) {
		for what, change := range map[string]func(*claim){
			"no name":          func(c *claim) { c.Name = "" },
			"a bad name":       func(c *claim) { c.Name = "Not_A_Name" },
			"a bad label":      func(c *claim) { c.Labels = map[string]string{"a": "b/c"} },
			"a long label":     func(c *claim) { c.Labels = map[string]string{"a": strings.Repeat("b", 64)} },
			"a bad annotation": func(c *claim) { c.Annotations = map[string]string{"a/b/c": ""} },
			"a bare finalizer": func(c *claim) { c.Finalizers = []string{"hold"} },
			"a bad class":      func(c *claim) { c.Spec.StorageClassName = new("Not_A_Name") },
			"no access mode":   func(c *claim) { c.Spec.AccessModes = nil },
			"clashing modes":   func(c *claim) { c.Spec.AccessModes = append(c.Spec.AccessModes, corev1.ReadWriteOncePod) },
			"no request":       func(c *claim) { c.Spec.Resources.Requests = nil },
		} {
			w.refused(what, w.claims.tryCreate(w.newClaim("db", change)), metav1.StatusReasonInvalid)
		}
	}},
	{"malformed volumes are refused", func(w *world) {
		for what, change := range map[string]func(*volume){
			"no source":         func(v *volume) { v.Spec.CSI = nil },
			"two sources":       func(v *volume) { v.Spec.NFS = &corev1.NFSVolumeSource{Server: "nfs.example.com", Path: "/"} },
			"no handle":         func(v *volume) { v.Spec.CSI.VolumeHandle = "" },
			"a bad driver":      func(v *volume) { v.Spec.CSI.Driver = "example.com/driver" },
			"no capacity":       func(v *volume) { v.Spec.Capacity = nil },
			"no access mode":    func(v *volume) { v.Spec.AccessModes = nil },
			"a bad policy":      func(v *volume) { v.Spec.PersistentVolumeReclaimPolicy = "Keep" },
			"an empty affinity": func(v *volume) { v.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{}} },
			"empty attributes":  func(v *volume) { v.Spec.VolumeAttributesClassName = new("") },
		} {
			w.refused(what, w.volumes.tryCreate(w.newVolume(change)), metav1.StatusReasonInvalid)
		}
	}},
	{"an unbound claim's spec takes only a volume name, once", func(w *world) {
		w.addClaim("db")
		for _, patch := range []string{
			requestPatch("3Gi"),
			`{"spec":{"accessModes":["ReadWriteMany"]}}`,
			`{"spec":{"storageClassName":"other"}}`,
			`{"spec":{"volumeAttributesClassName":"gold"}}`,
			`{"metadata":{"annotations":{"` + corev1.BetaStorageClassAnnotation + `":"other"}}}`,
			`{"metadata":{"labels":{"a":"b/c"}}}`,
		} {
			w.refused(patch, w.claims.tryPatch("db", patch), metav1.StatusReasonInvalid)
		}
		w.claims.patch("db", `{"spec":{"volumeName":"first"}}`)
		w.refused("a second name", w.claims.tryPatch("db", `{"spec":{"volumeName":"second"}}`), metav1.StatusReasonInvalid)
	}},
	{"a bound claim's request rises if its class allows, and stays above its capacity", func(w *world) {
		w.addClass(unserved)
		w.addPair("db")
		w.refused("with a fixed class", w.claims.tryPatch("db", requestPatch("4Gi")), metav1.StatusReasonForbidden)
		w.classes().patch(w.namespace, `{"allowVolumeExpansion":true}`)
		w.raiseRequest("db", "4Gi")
		if w.lowersRequests {
			w.claims.patch("db", requestPatch("3Gi"))
		}
		w.refused("down to the capacity", w.claims.tryPatch("db", requestPatch("2Gi")), metav1.StatusReasonInvalid)
		w.refused("below the capacity", w.claims.tryPatch("db", requestPatch("1Gi")), metav1.StatusReasonInvalid)
	}},
	{"a volume's source, mode and affinity are set once", func(w *world) {
		name := w.addVolume().Name
		w.refused("a bad operator", w.volumes.tryPatch(name, strings.ReplaceAll(affinityPatch("a"), `"In"`, `"Near"`)), metav1.StatusReasonInvalid)
		w.volumes.patch(name, affinityPatch("a"))
		for _, patch := range []string{
			affinityPatch("b"),
			`{"spec":{"nodeAffinity":null}}`,
			`{"spec":{"csi":{"volumeHandle":"other"}}}`,
			`{"spec":{"csi":{"volumeAttributes":{"a":"b"}}}}`,
			`{"spec":{"volumeMode":"Block"}}`,
		} {
			w.refused(patch, w.volumes.tryPatch(name, patch), metav1.StatusReasonInvalid)
		}
		w.volumes.patch(name, `{"spec":{"capacity":{"storage":"1Gi"},"persistentVolumeReclaimPolicy":"Delete","storageClassName":"other"}}`)
	}},
}
