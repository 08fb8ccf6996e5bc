package gather

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// The topics that claims and volumes are filed under. All syncers on an informer share its index, so no topic depends on
// who asks. An entry costs some 300 bytes, which is why a plain claim that is bound has only MadeFor.

// MadeFor has the lower claims that name an upper volume. The index keeps one such string for each claim, so it is short.
func MadeFor(volume string) string { return "for " + volume }

// Unbound has the unbound claims of a class.
func Unbound(class string) string { return "unbound of class " + class }

// WithSourceIn has a namespace's unbound claims that have a data source.
func WithSourceIn(namespace string) string { return "with a source in " + namespace }

// RestoredFrom has the claims whose data source is a snapshot.
func RestoredFrom(snapshot cache.ObjectName) string { return "restored from " + snapshot.String() }

// UnfilledFrom has the upper volumes that were Bound before they had the data of an upper volume or a snapshot's handle.
func UnfilledFrom(source string) string { return "unfilled from " + source }

func clonesOf(source cache.ObjectName) string   { return "clone of " + source.String() }
func offered(value string) string               { return "offered to " + value }
func freeOfClass(class string) string           { return "free of class " + class }
func reservedFor(claim cache.ObjectName) string { return "reserved for " + claim.String() }
func releasedBy(claim types.UID) string         { return "released by " + string(claim) }
func releasedOf(owner string) string            { return "released of " + owner }
func keptFor(owner, volume string) string       { return "kept for " + owner + "/" + volume }

const anyOffer = "offered"

// Unindexed begins the topics that are too many to index. Finding one looks at every object, so it is for rare cases.
const Unindexed = "~"

func naming(claim cache.ObjectName) string { return Unindexed + claim.Namespace + "/" + claim.Name }

// ClaimTopics are those of a claim in either cluster.
func ClaimTopics(claim *pvc) (topics []string) {
	if volume := claim.Annotations[record.AnnUpperVolume]; volume != "" {
		topics = append(topics, MadeFor(volume))
	}
	if value, isOffered := claim.Annotations[record.AnnOffer]; isOffered {
		topics = append(topics, anyOffer, offered(value))
	}
	if source := plan.CloneSourceOf(claim); source != "" {
		topics = append(topics, clonesOf(cache.NewObjectName(claim.Namespace, source)))
	}
	if source := plan.SnapshotSourceOf(claim); source != "" {
		topics = append(topics, RestoredFrom(cache.NewObjectName(claim.Namespace, source)))
	}
	if claim.Spec.VolumeName != "" {
		return topics
	}
	if plan.DataSourceOf(&claim.Spec) != nil {
		topics = append(topics, WithSourceIn(claim.Namespace))
	}
	return append(topics, Unbound(volumehelper.GetPersistentVolumeClaimClass(claim)))
}

// VolumeTopics returns the function that gives those of a volume in either cluster. A reconcile reports a damaged record.
func VolumeTopics(records *record.Reader) func(*pv) []string {
	return func(volume *pv) (topics []string) {
		ref, phase := volume.Spec.ClaimRef, volume.Status.Phase
		if ref == nil {
			topics = append(topics, freeOfClass(volumehelper.GetPersistentVolumeClass(volume)))
		} else {
			topics = append(topics, naming(record.NameIn(ref)))
			beingBound := record.OwnerOf(volume) == "" && phase != corev1.VolumeBound
			matched := volume.Annotations[volumehelper.AnnBoundByController] != "" // The binder writes the claim last.
			if ref.UID == "" || beingBound || matched {
				topics = append(topics, reservedFor(record.NameIn(ref)))
			}
		}
		released := record.Released(volume)
		if released {
			topics = append(topics, releasedBy(ref.UID))
		}
		if owner := record.DiskOwnerOf(volume); owner != "" {
			if released {
				topics = append(topics, releasedOf(owner))
			}
			// The binder may not have said Released yet.
			if stored, _ := records.Disk(volume); stored != nil && (released || stored.Leaving) {
				topics = append(topics, keptFor(owner, stored.UpperVolume))
			}
		}
		if strings.Contains(volume.Annotations[record.AnnRecord], `"source":`) { // That spares nearly every record a parse.
			if stored, _ := records.UpperVolume(volume); stored != nil && stored.Source != "" {
				topics = append(topics, UnfilledFrom(stored.Source))
			}
		}
		return topics
	}
}
