package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	borrow "github.com/tandem/tandem/internal/informers"
	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/internal/gather"
	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Description is one claim in detail.
type Description struct {
	Summary Claim `json:"summary"`

	// All but UpperClaim are nil if they do not exist or were not read. A stranger's object of the same name is left out.
	UpperClaim  *corev1.PersistentVolumeClaim `json:"upperClaim"`
	UpperVolume *corev1.PersistentVolume      `json:"upperVolume,omitempty"`
	LowerClaim  *corev1.PersistentVolumeClaim `json:"lowerClaim,omitempty"`
	LowerVolume *corev1.PersistentVolume      `json:"lowerVolume,omitempty"`

	// Events are the upper claim's, the latest last. There are none if the client may not list them.
	Events []corev1.Event `json:"events,omitempty"`

	// WaitsFor is empty if the claim waits for nothing.
	WaitsFor string `json:"waitsFor,omitempty"`
	Next     Advice `json:"next,omitzero"`
}

// Describe explains one upper claim. With the zero Cluster as lower, it says what the upper cluster shows. With both,
// it also finds a loss that no syncer has noticed yet.
//
// It returns the API server's NotFound for a claim that does not exist, and an error for one that is no syncer's.
func Describe(ctx context.Context, upper, lower syncer.Cluster, claim cache.ObjectName) (Description, error) {
	if claim.Namespace == "" || claim.Name == "" {
		return Description{}, errors.New("inspect: the claim needs a namespace and a name")
	}
	both := !borrow.IsNil(lower.Client)
	var p *pair
	var err error
	if both {
		p, err = surveyPair(ctx, upper, lower, claim.Namespace)
	} else {
		p, err = surveyUpper(ctx, upper, claim.Namespace)
	}
	if err != nil {
		return Description{}, err
	}
	d := Description{UpperClaim: p.upper.claims[claim]}
	if d.UpperClaim == nil {
		return Description{}, fmt.Errorf(
			"inspect: namespace %s: %w", claim.Namespace, apierrors.NewNotFound(corev1.Resource("persistentvolumeclaims"), claim.Name))
	}
	d.Summary, d.UpperVolume = p.summarize(d.UpperClaim), p.upper.volumes.named(record.VolumeNameOf(d.UpperClaim))
	var w *plan.World
	if both {
		w = p.addLower(&d)
	}
	if d.Summary.State == "" {
		return Description{}, fmt.Errorf("inspect: no syncer serves claim %s: neither its class nor its volume is a syncer's", claim)
	}
	d.WaitsFor, d.Next = p.diagnose(&d, w)
	if d.Events, err = eventsOf(ctx, upper, d.UpperClaim); err != nil {
		return Description{}, err
	}
	return d, nil
}

// addLower fills in what the lower cluster has of the claim. It returns nil if no owner can be told.
func (p *pair) addLower(d *Description) *plan.World {
	c, name := &d.Summary, record.VolumeNameOf(d.UpperClaim)
	owner := c.Owner
	for _, lower := range loop.Find[*pvc](loop.Look(p, time.Now()), plan.TheLowerClaim, gather.MadeFor(name)) {
		stored := p.records.OwnLowerClaim(lower, "")
		if stored != nil && stored.UpperClaim.ObjectName() == cache.MetaObjectToName(d.UpperClaim) {
			owner = cmp.Or(owner, record.OwnerOf(lower))
		}
	}
	if owner == "" {
		return nil
	}
	w := p.world(owner, name)
	if w.Claim != d.UpperClaim {
		return nil // The claim names a volume that is another's.
	}
	c.Owner = owner
	stored := cmp.Or(w.Record, w.ForeignRecord)
	if w.Lower != nil {
		d.LowerClaim = w.Lower.PersistentVolumeClaim
	} else if stored != nil {
		if recorded := p.lower.claims[stored.LowerClaim.ObjectName()]; recorded != nil && recorded.UID == stored.LowerClaim.UID {
			d.LowerClaim = recorded
		}
	}
	if w.DiskBound() {
		d.LowerVolume = w.Disk
	} else if stored != nil {
		if disk := p.lower.volumes.named(stored.LowerVolume.Name); disk != nil && stored.LowerVolume.Is(disk) {
			d.LowerVolume = disk
		}
	}
	if d.LowerClaim != nil {
		c.LowerNamespace, c.LowerClaim, c.LowerVolume = d.LowerClaim.Namespace, d.LowerClaim.Name,
			cmp.Or(c.LowerVolume, d.LowerClaim.Spec.VolumeName)
	}

	switch {
	case c.State == Retired:
	case w.Damage != nil:
		c.State = Damaged
	case projected(w):
		c.State = Projected
	case w.Record != nil && !madeElsewhere(w) && plan.StateOf(w) == plan.Lost:
		c.State = Lost
	case c.State == "" && w.Lower != nil:
		c.State = Pending
	}
	return w
}

func eventsOf(ctx context.Context, upper syncer.Cluster, claim *pvc) ([]corev1.Event, error) {
	found, err := list[*corev1.Event](ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + claim.Name},
		upper.Client.CoreV1().Events(claim.Namespace).List)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, readError(Upper, err)
	}
	var all []corev1.Event
	for _, event := range found.sorted() {
		if record.IDOf(claim).Is(&event.InvolvedObject) {
			all = append(all, *event)
		}
	}
	slices.SortStableFunc(all, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	return all, nil
}
