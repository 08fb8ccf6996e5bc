package snapshot

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// event is a kind of thing that people do, or that goes wrong. Only so many of each happen in one run.
type event uint8

const (
	// forced is for a step of the syncer or of Kubernetes, which is bound to be taken in the end, and has no budget.
	forced event = iota
	crash
	lostAnswer
	stalledWatch

	deleteSnapshot
	deleteContent
	setPolicy
	forceOutContent
	// bringBack creates a second content with the handle, and then its snapshot, if the budget is two.
	bringBack
	createClaim
	deleteClaim

	deleteLowerSnapshot
	deleteLowerContent
	retainBelow

	eventCount
)

// budget is how often each event may happen.
type budget [eventCount]uint8

// secondName is that of the content that is created with the handle, and of its snapshot.
const secondName = "back"

func restoreOf(snapshot string) *pvc {
	claim := &pvc{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "copy"}}
	claim.Spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: new(plan.SnapshotGroup), Kind: "VolumeSnapshot", Name: snapshot}
	return claim
}

func (sc *scene) addPeople() {
	m, at := sc.m, sc.servers
	deletion := func(e event, what string, kind plan.Objects, obj metav1.Object) {
		if m.budget[e] > 0 && !record.Terminating(obj) {
			sc.add(e, "somebody deletes "+what+" "+obj.GetName(), m.remove(at, kind, obj))
		}
	}
	for _, s := range sc.snapshots(upperSide) {
		deletion(deleteSnapshot, "upper snapshot", plan.TheUpperSnapshot, s)
		if sc.restore(upperSide) == nil && m.budget[createClaim] > 0 {
			sc.add(createClaim, "somebody restores "+s.Name, m.create(at, plan.TheUpperClaim, restoreOf(s.Name)))
		}
	}
	for _, c := range sc.contents(upperSide) {
		deletion(deleteContent, "upper content", plan.TheUpperContent, c)
		if m.budget[setPolicy] > 0 {
			other := map[policy]policy{policyDelete: policyRetain, policyRetain: policyDelete}[c.Spec.Policy]
			to := m.update(at, plan.TheUpperContent, changed(c, func(c *content) { c.Spec.Policy = other }))
			to.retainedLate = to.retainedLate || asksToDestroy(c)
			sc.add(setPolicy, "somebody sets upper content "+c.Name+" to "+string(other), to)
		}
		if m.budget[forceOutContent] > 0 && c.Status.Ready {
			sc.add(forceOutContent, "somebody removes upper content "+c.Name+" by force",
				m.remove(at, plan.TheUpperContent, changed(c, func(c *content) { c.Finalizers = nil })))
		}
	}
	if claim := sc.restore(upperSide); claim != nil {
		deletion(deleteClaim, "upper PVC", plan.TheUpperClaim, claim)
	}
	for _, s := range sc.snapshots(lowerSide) {
		deletion(deleteLowerSnapshot, "lower snapshot", plan.TheLowerSnapshot, s)
	}
	for _, c := range sc.contents(lowerSide) {
		deletion(deleteLowerContent, "lower content", plan.TheLowerContent, c)
		if m.budget[retainBelow] > 0 && c.Spec.Source.Volume != "" && !record.Terminating(c) {
			to := m.update(at, plan.TheLowerContent, changed(c, func(c *content) {
				c.Spec.Policy = policyRetain
				delete(c.Labels, record.LabelFormerPolicy)
			}))
			to.retainedBelow = c.Name
			sc.add(retainBelow, "somebody retains lower content "+c.Name, to)
		}
	}
	if at.handle != "" && (m.budget[bringBack] > 0 || m.from >= broughtBack) {
		sc.addBringingBack()
	}
}

func (sc *scene) addBringingBack() {
	if sc.created[sc.m.slot(keyOf(plan.TheUpperContent, &metav1.ObjectMeta{Name: secondName}))] > 0 {
		s := &volumeSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: secondName}}
		if s.Spec.Source.Content = secondName; sc.m.velero {
			s.Labels = map[string]string{record.LabelVeleroRestore: "restore"}
		}
		if sc.created[sc.m.slot(keyOf(plan.TheUpperSnapshot, s))] == 0 {
			sc.add(bringBack, "somebody creates a snapshot for the second content", sc.m.create(sc.servers, plan.TheUpperSnapshot, s))
		}
		return
	}
	c := &content{ObjectMeta: metav1.ObjectMeta{Name: secondName}}
	c.Spec.Ref = corev1.ObjectReference{Namespace: "ns", Name: secondName}
	if c.Spec.Driver, c.Spec.Source.Snapshot, c.Spec.Policy = record.StandInDriver, sc.handle, policyDelete; sc.m.velero {
		c.Spec.Policy = policyRetain
	}
	to := sc.m.create(sc.servers, plan.TheUpperContent, c)
	to.cameLate = sc.met&deletionAsked != 0
	sc.add(bringBack, "somebody creates a second content with the handle", to)
}
