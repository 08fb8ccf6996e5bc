package move

import (
	"context"
	"encoding/json"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/record"
)

// The keys that only this package uses. docs/format.md says what each means.
const (
	// keyMove labels a move's Lease and pods. As an annotation of the Lease, it holds the state.
	keyMove = record.KeyPrefix + "move"
	// annFormerPolicy is on the old upper volume while its Retain is ours.
	annFormerPolicy = record.KeyPrefix + "policy-before-move"
	// annMovedFrom is on the new upper volume, and names the old one.
	annMovedFrom = record.KeyPrefix + "moved-from"

	stateVersion = 1
)

// phase is what is known of the new disk. It only ever advances. All else is read from the objects.
type phase string

const (
	// begun: we have written nothing to the new disk. It may not exist, or may be somebody's data.
	begun phase = "Begun"
	// claimed: the new disk was found empty, so it is ours to overwrite and to destroy.
	claimed phase = "Claimed"
	// verified: it holds an exact copy, and our pods are gone. From here on the claim may be missing.
	verified phase = "Verified"
)

// state is stored on the move's Lease, which outlasts the claim.
type state struct {
	Version int   `json:"version"`
	Phase   phase `json:"phase"`
	// Aborting is never taken back, since the copy may be on its way to destruction.
	Aborting bool `json:"aborting,omitempty"`

	From string `json:"from"`
	To   string `json:"to"`
	// Node is the target's virtual node.
	Node string `json:"node"`

	// The old disk's upper claim, upper volume and lower claim.
	Claim     record.ClaimID `json:"claim"`
	OldVolume string         `json:"oldVolume"`
	OldLower  record.ClaimID `json:"oldLower"`
	// The new disk's upper and lower claim, once they exist.
	Staging  record.ClaimID `json:"staging,omitzero"`
	NewLower record.ClaimID `json:"newLower,omitzero"`

	// Manifest is the claim as it is to be created again. It is set with the phase verified.
	Manifest *pvc `json:"manifest,omitempty"`
}

func (s state) newVolume() string { return record.ProvisionedName(s.Staging) }

func leaseName(claim string) string { return "tandem-move-" + record.Digest(claim) }

func stateOf(lease *coordinationv1.Lease) (s state, err error) {
	err = json.Unmarshal([]byte(lease.Annotations[keyMove]), &s)
	whole := s.Phase == begun || s.Phase == claimed || s.Phase == verified && s.Manifest != nil
	if err != nil || s.Version != stateVersion || !whole {
		return s, fmt.Errorf("annotation %s of Lease %s is damaged, or from a later release: restore it, or use that release",
			keyMove, cache.MetaObjectToName(lease))
	}
	return s, nil
}

// load reads the claim's unfinished move, if it has one.
func (m *Mover) load(ctx context.Context, claim cache.ObjectName) (_ *run, err error) {
	if claim.Namespace == "" || claim.Name == "" {
		return nil, fmt.Errorf("%q is not the namespace and name of a claim", claim)
	}
	r := &run{Mover: m, name: claim}
	r.leases = m.upper.CoordinationV1().Leases(claim.Namespace)
	if r.lease, err = orNil(r.leases.Get(ctx, leaseName(claim.Name), metav1.GetOptions{})); err != nil || r.lease == nil {
		return r, err
	}
	r.state, err = stateOf(r.lease)
	r.chooseClusters()
	return r, err
}

// save stores the state.
func (r *run) save(ctx context.Context) error {
	return r.update(ctx, func(lease *coordinationv1.Lease) { r.storeOn(lease) })
}

func (s state) storeOn(lease *coordinationv1.Lease) {
	text, _ := json.Marshal(s) // Strings and API objects always marshal.
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, keyMove, string(text))
}

// id tells this move's staging claim and pods from those of any other, of this claim too.
func (r *run) id() string { return record.Digest(string(r.leaseUID)) }
