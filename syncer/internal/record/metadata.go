package record

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Metadata is the labels and annotations of an upper claim that go down.
type Metadata struct {
	labels, annotations map[string]string
	// Omitted is the annotations for which there is no room beside our own.
	Omitted []string
	// Withheld is the annotations that stay upstairs because they would have a driver reach other data.
	Withheld []string
}

// StaysInItsCluster reports whether a key is one cluster's own state. Copied, it would steer the other's controllers.
func StaysInItsCluster(key string) bool {
	switch domain, _, _ := strings.Cut(key, "/"); domain + "/" {
	case KeyPrefix, "pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/", "volume.alpha.kubernetes.io/",
		"applyset.kubernetes.io/":
		return true
	}
	return key == corev1.LastAppliedConfigAnnotation || key == AnnTensileKube
}

// reachesOtherData reports whether a known driver, given this key, clones, imports or shares a volume that its value
// names. Below, that name may be a stranger's. Some drivers prefix their keys with a name that can be configured.
func reachesOtherData(key string) bool { return dataKeys.MatchString(key) }

var dataKeys = regexp.MustCompile(strings.Join([]string{
	`/(clone|share)(From|To)[A-Z]|/import(OriginalName|BackendUUID)$|/mirrorRelationship$`, // NetApp Trident
	`/cloneOf|/importVol`,          // HPE
	`/manage(Volume|Backend)Name$`, // Huawei
	`^px/snapshot-source-pvc$|^stork\.libopenstorage\.org/snapshot-source-namespace$`, // Portworx
	`^snapshot\.alpha\.kubernetes\.io/snapshot$`,                                      // external-storage's snapshots, as in Stork
	// nfs-subdir-external-provisioner's usual pathPattern
	`^nfs\.io/storage-path$`,
	`^democratic-csi\.org/config$`, // It overrides the driver's configuration.
}, "|"))

// OfAnotherTool reports whether a well-known tool owns, prunes, skips or fills a claim by this key. Copied, it would
// have that tool's installation in the lower cluster do the same to the lower claim.
func OfAnotherTool(key string) bool {
	switch key {
	case "app.kubernetes.io/managed-by", "app.kubernetes.io/instance", // Helm's, and Argo CD's tracking label.
		"k8s.io/CloneRequest", "k8s.io/CloneOf", "k8s.io/SmartCloneRequest": // CDI's.
		return true
	}
	domain, _, prefixed := strings.Cut(key, "/")
	return reachesOtherData(key) || prefixed && slices.ContainsFunc(toolDomains, func(tool string) bool {
		rest, found := strings.CutSuffix(domain, tool)
		return found && (rest == "" || strings.HasSuffix(rest, "."))
	})
}

var toolDomains = []string{"helm.sh", "argocd.argoproj.io", "fluxcd.io", "kapp.k14s.io", "velero.io", "cdi.kubevirt.io"}

// MetadataOf picks the keys that may cross, that copyKey agrees to, and that there is room for.
func MetadataOf(claim *pvc, copyKey func(key string) bool) Metadata {
	crossing := func(all map[string]string) map[string]string {
		kept := maps.Clone(all)
		maps.DeleteFunc(kept, func(key, _ string) bool { return StaysInItsCluster(key) || !copyKey(key) })
		return kept
	}
	m := Metadata{labels: crossing(claim.Labels), annotations: crossing(claim.Annotations)}
	for key := range claim.Annotations {
		if _, crosses := m.annotations[key]; !crosses && !StaysInItsCluster(key) && reachesOtherData(key) {
			m.Withheld = append(m.Withheld, key)
		}
	}
	slices.Sort(m.Withheld)

	// The record lists each key once more, and the lower cluster adds annotations of its own.
	const reserve = 8 << 10
	size := reserve
	for key := range m.labels {
		size += len(key) + len(`"",`)
	}
	cost := func(key string) int { return 2*len(key) + len(`"",`) + len(m.annotations[key]) }
	for key := range m.annotations {
		size += cost(key)
	}
	if size > apivalidation.TotalAnnotationSizeLimitB {
		largestFirst := func(a, b string) int { return cmp.Or(cost(b)-cost(a), strings.Compare(a, b)) }
		for _, key := range slices.SortedFunc(maps.Keys(m.annotations), largestFirst) {
			if size > apivalidation.TotalAnnotationSizeLimitB {
				size -= cost(key)
				delete(m.annotations, key)
				m.Omitted = append(m.Omitted, key)
			}
		}
	}
	return m
}

// Digest covers the keys and their values.
func (m Metadata) Digest() string {
	if len(m.labels)+len(m.annotations) == 0 {
		return ""
	}
	var parts []string
	for _, pairs := range []map[string]string{m.labels, m.annotations} {
		for _, key := range slices.Sorted(maps.Keys(pairs)) {
			parts = append(parts, key, pairs[key])
		}
		parts = append(parts, "")
	}
	return Digest(parts...)
}

// ApplyTo replaces the keys that were sent before with these, and leaves all others.
func (m Metadata) ApplyTo(lower *metav1.ObjectMeta, last *Sent) {
	replace := func(all map[string]string, old []string, now map[string]string) (map[string]string, []string) {
		if all == nil {
			all = map[string]string{}
		}
		for _, key := range old {
			delete(all, key)
		}
		maps.Copy(all, now)
		return all, slices.Sorted(maps.Keys(now))
	}
	lower.Labels, last.Labels = replace(lower.Labels, last.Labels, m.labels)
	lower.Annotations, last.Annotations = replace(lower.Annotations, last.Annotations, m.annotations)
	last.Digest = m.Digest()
}
