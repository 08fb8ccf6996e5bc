package syncer

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// metadata is the labels and annotations of an upper claim that go down.
type metadata struct {
	labels, annotations map[string]string
	// omitted is the annotations for which there is no room beside our own.
	omitted []string
}

// staysInItsCluster reports whether a key is one cluster's own state. Copied, it would steer the other's controllers.
func staysInItsCluster(key string) bool {
	switch domain, _, _ := strings.Cut(key, "/"); domain + "/" {
	case keyPrefix, "pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/", "volume.alpha.kubernetes.io/",
		"applyset.kubernetes.io/":
		return true
	}
	return key == corev1.LastAppliedConfigAnnotation || key == annTensileKube
}

func (o *Options) metadataOf(claim *pvc) metadata {
	crossing := func(all map[string]string) map[string]string {
		kept := maps.Clone(all)
		maps.DeleteFunc(kept, func(key, _ string) bool { return staysInItsCluster(key) || !o.CopyKey(key) })
		return kept
	}
	m := metadata{labels: crossing(claim.Labels), annotations: crossing(claim.Annotations)}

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
				m.omitted = append(m.omitted, key)
			}
		}
	}
	return m
}

func (m metadata) digest() string {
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
	return digest(parts...)
}

// applyTo replaces the keys that were sent before with these, and leaves all others.
func (m metadata) applyTo(lower *metav1.ObjectMeta, last *sent) {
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
	last.Digest = m.digest()
}
