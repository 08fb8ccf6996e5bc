package migrate

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tandem/tandem/syncer/internal/cluster"
)

// Nothing proves that a cluster is gone: silence is also what an outage gives, and an ID is easily mistaken. So DropHolder
// keeps the disks, and destroys those that a person names only if the upper cluster has visibly taken that one's place.

// upperTimeout is how long DropHolder waits to hear whether the upper cluster answers.
const upperTimeout = 10 * time.Second

// answeringUpper returns the upper cluster's ID, or "" if it does not answer. A refusal is an error, since it comes from
// a server that is there.
func (p *Pair) answeringUpper(ctx context.Context) (types.UID, error) {
	ctx, cancel := context.WithTimeout(ctx, upperTimeout)
	defer cancel()
	id, err := p.Upper.ReadID(ctx)
	if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		return "", fmt.Errorf("the upper cluster is there, and refuses to tell its ID: mend the credentials, "+
			"or use the cluster that has replaced it: %w", err)
	}
	return id, nil
}

// succession is what the records say of the upper cluster's place among the holders.
type succession struct {
	// upper is empty if that cluster does not answer.
	upper types.UID
	// served is set if it has a volume that the owner made in this lower cluster.
	served bool
	// later is the clusters that came to one of its disks after it.
	later sets.Set[types.UID]
}

func (p *Pair) successionOf(upper, lower cluster.Inventory) succession {
	s := succession{upper: upper.ID, later: sets.New[types.UID]()}
	for _, volume := range upper.Volumes {
		if stored := p.Records.OwnUpperVolume(volume, p.Owner); stored != nil && stored.LowerCluster == lower.ID {
			s.served = true
		}
	}
	for _, claim := range lower.Claims {
		if stored := p.claimRecord(claim); stored != nil {
			holders := stored.Holders.Clusters()
			if i := slices.Index(holders, upper.ID); i >= 0 {
				s.later.Insert(holders[i+1:]...)
			}
		}
	}
	return s
}

// doubt says why a cluster may still be in use, or returns "" if the upper cluster has taken its place.
func (s succession) doubt(id types.UID) string {
	switch {
	case s.upper == "":
		return "the upper cluster does not answer, and may be that very one"
	case s.later.Has(id):
		return fmt.Sprintf("it came to a disk after upper cluster %s and may have replaced that", s.upper)
	case !s.served:
		return fmt.Sprintf("upper cluster %s has no volume from this lower cluster, and may be the wrong one", s.upper)
	}
	return ""
}
