package record

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"
)

type stored interface {
	LowerClaim | UpperVolume | Disk
	head() header
}

// parsedRecords is how many parsed records a Reader keeps. Keeping one for every converged claim would double the
// syncer's heap, to save work on resyncs alone.
const parsedRecords = 2048

// Reader parses records, and remembers the results, so that the many looks at one version of an object cost one
// parse. It is safe for concurrent use.
//
// Its methods take an object that has an owner label. They return nil for a record that was copied from another
// object, and an error for one that is missing, damaged or from a later release.
type Reader struct{ parsed *lru.Cache }

// NewReader returns a Reader that remembers nothing yet.
func NewReader() *Reader { return &Reader{parsed: lru.New(parsedRecords)} }

// LowerClaim reads the record of a lower claim.
func (r *Reader) LowerClaim(claim *pvc) (*LowerClaim, error) { return read[LowerClaim](r, claim) }

// UpperVolume reads the record of an upper volume.
func (r *Reader) UpperVolume(volume *pv) (*UpperVolume, error) { return read[UpperVolume](r, volume) }

// Disk reads the record of a lower volume.
func (r *Reader) Disk(volume *pv) (*Disk, error) { return read[Disk](r, volume) }

// textOf is a cache key. Its type keeps the three kinds of record apart.
type textOf[R stored] string

func read[R stored](r *Reader, obj metav1.Object) (*R, error) {
	name, text := cache.MetaObjectToName(obj).String(), textOf[R](obj.GetAnnotations()[AnnRecord])
	cached, _ := r.parsed.Get(text)
	record, found := cached.(*R)
	if !found {
		record = new(R)
		if err := json.Unmarshal([]byte(text), record); err != nil {
			return nil, fmt.Errorf("annotation %s of %s cannot be read: %w", AnnRecord, name, err)
		}
		r.parsed.Add(text, record)
	}
	switch head := (*record).head(); {
	case head.Version != formatVersion:
		return nil, fmt.Errorf("annotation %s of %s has format version %d, and this release reads version %d",
			AnnRecord, name, head.Version, formatVersion)
	case head.Self != name:
		return nil, nil
	}
	return record, nil
}
