package record

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"
)

type stored interface {
	LowerClaim | UpperVolume | Disk | UpperContent | LowerContent
}

type pointerTo[R stored] interface {
	*R
	head() *header
}

// parsedRecords is how many parsed records a Reader keeps. Keeping one for every converged claim would double the
// syncer's heap, to save work on resyncs alone.
const parsedRecords = 512

// Reader parses records, and remembers the results, so that the many looks at one version of an object cost one
// parse. It is safe for concurrent use.
//
// Its methods take an object that has an owner. They return nil for a record that was copied from another object,
// and an error for one that is missing, damaged or from a later release.
type Reader struct{ parsed *lru.Cache }

// NewReader returns a Reader that remembers nothing yet.
func NewReader() *Reader { return &Reader{parsed: lru.New(parsedRecords)} }

// LowerClaim reads the record of a lower claim.
func (r *Reader) LowerClaim(claim *pvc) (*LowerClaim, error) {
	return read[LowerClaim](r, claim, AnnRecord)
}

// UpperVolume reads the record of an upper volume.
func (r *Reader) UpperVolume(volume *pv) (*UpperVolume, error) {
	return read[UpperVolume](r, volume, AnnRecord)
}

// Disk reads the record of a lower volume.
func (r *Reader) Disk(volume *pv) (*Disk, error) {
	if !HasOldDiskMarks(volume) {
		return read[Disk](r, volume, AnnDiskRecord)
	}
	shared, err := read[Disk](r, volume, AnnRecord)
	if shared == nil {
		return nil, err
	}
	old := *shared
	old.UpperVolume = volume.Annotations[AnnUpperVolume]
	return &old, nil
}

// OwnLowerClaim is LowerClaim for a caller that leaves damage to be reported elsewhere. It also returns nil for a claim
// that is nil, or not [OwnedBy] the owner.
func (r *Reader) OwnLowerClaim(claim *pvc, owner string) *LowerClaim {
	if claim == nil || !OwnedBy(OwnerOf(claim), owner) {
		return nil
	}
	stored, _ := r.LowerClaim(claim)
	return stored
}

// OwnUpperVolume is OwnLowerClaim for an upper volume.
func (r *Reader) OwnUpperVolume(volume *pv, owner string) *UpperVolume {
	if volume == nil || !OwnedBy(OwnerOf(volume), owner) {
		return nil
	}
	stored, _ := r.UpperVolume(volume)
	return stored
}

// OwnDisk is OwnLowerClaim for a lower volume.
func (r *Reader) OwnDisk(volume *pv, owner string) *Disk {
	if volume == nil || !OwnedBy(DiskOwnerOf(volume), owner) {
		return nil
	}
	stored, _ := r.Disk(volume)
	return stored
}

// textOf is a cache key. Its type keeps the kinds of record apart.
type textOf[R stored] string

func read[R stored, P pointerTo[R]](r *Reader, obj metav1.Object, annotation string) (P, error) {
	record, err := readAny[R, P](r, obj, annotation)
	if err != nil || record.head().Self != cache.MetaObjectToName(obj).String() {
		return nil, err
	}
	return record, nil
}

// readAny does not ask which object the record was written on.
func readAny[R stored, P pointerTo[R]](r *Reader, obj metav1.Object, annotation string) (P, error) {
	name, text := cache.MetaObjectToName(obj).String(), obj.GetAnnotations()[annotation]
	cached, _ := r.parsed.Get(textOf[R](text))
	record, found := cached.(P)
	if !found {
		var err error
		if record, err = parse[R, P](text); err != nil {
			return nil, fmt.Errorf("annotation %s of %s %w", annotation, name, err)
		}
		r.parsed.Add(textOf[R](text), record)
	}
	return record, nil
}

// parse returns an error that completes a sentence about the annotation.
func parse[R stored, P pointerTo[R]](text string) (P, error) {
	record := P(new(R))
	if err := json.Unmarshal([]byte(text), record); err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	switch head := record.head(); head.Version {
	case 1:
		upgrade(record, text)
	case formatVersion:
		head.text = text
	default:
		return nil, fmt.Errorf("has format version %d, and this release reads versions 1 to %d", head.Version, formatVersion)
	}
	return record, nil
}

// upgrade reads what version 1 kept in other fields. Its upperVersion and created only served to guess at restores,
// and are dropped.
func upgrade(record interface{ head() *header }, text string) {
	if claim, isClaim := record.(*LowerClaim); isClaim {
		var old struct {
			UpperCluster types.UID `json:"upperCluster"`
		}
		_ = json.Unmarshal([]byte(text), &old) // The text is JSON, and a cluster that cannot be read stands for any.
		claim.Holders = Holders{{Cluster: old.UpperCluster}}
	}
}
