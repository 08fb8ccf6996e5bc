package syncer

import (
	"time"

	"k8s.io/client-go/tools/cache"
)

// Orphan is something of ours that nothing in the upper cluster accounts for.
type Orphan struct {
	// UpperVolume is the upper volume that it was made for.
	UpperVolume string
	// LowerClaim is zero if only a retained lower volume is left. Such an orphan is never deleted.
	LowerClaim cache.ObjectName
	// LowerVolume is empty if there is no disk.
	LowerVolume string
	// Since is when this syncer found the lower claim orphaned, or when the lower volume was released.
	Since time.Time
}

// Orphans lists the present orphans, from the caches, in the order of their upper volumes.
func (s *Syncer) Orphans() (all []Orphan) {
	for _, o := range s.volumes.Orphans() {
		all = append(all, Orphan(o))
	}
	return all
}
