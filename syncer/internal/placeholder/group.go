package placeholder

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

type (
	pod = corev1.Pod
	pvc = corev1.PersistentVolumeClaim
)

// claimsOf returns the names of a pod's claims.
func claimsOf(p *pod) (names []string) {
	for i := range p.Spec.Volumes {
		switch volume := &p.Spec.Volumes[i]; {
		case volume.PersistentVolumeClaim != nil:
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		case volume.Ephemeral != nil:
			names = append(names, ephemeral.VolumeClaimName(p, volume))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// group is the claims of one upper pod that concern this lower cluster.
type group struct {
	// members are the new claims whose disks are made together.
	members []plan.Standing
	// settled are the lower claims of those that have a volume. The new disks must be within reach of theirs.
	settled []*pvc
}

func newGroup(claims []plan.Standing) (g group) {
	for _, s := range claims {
		// The clone of another new claim can be made only after that is Bound, and so forms the next group.
		afterSource := slices.ContainsFunc(claims, func(other plan.Standing) bool { return other.New && other.Claim.Name == plan.CloneSourceOf(s.Claim) })
		if s.New && !afterSource {
			g.members = append(g.members, s)
		} else if !s.New && s.Lower != nil {
			g.settled = append(g.settled, s.Lower)
		}
	}
	// The scheduler does not look at a pod until its claims that bind immediately are Bound.
	if slices.ContainsFunc(g.members, func(s plan.Standing) bool { return !s.Waits }) {
		g.members = slices.DeleteFunc(g.members, func(s plan.Standing) bool { return s.Waits })
	}
	return g
}

func (g group) has(claim *pvc) bool {
	return slices.ContainsFunc(g.members, func(s plan.Standing) bool { return s.Claim.UID == claim.UID && s.Claim.Name == claim.Name })
}

// stage judges by the claims alone. GroupOf also waits for the placeholder to go.
func (g group) stage() plan.Group {
	switch {
	case len(g.members) == 0:
		return plan.NoPod
	case slices.ContainsFunc(g.members, func(s plan.Standing) bool { return s.Waits && s.Placement != plan.PlacedHere }):
		return plan.Split
	case slices.ContainsFunc(g.members, func(s plan.Standing) bool { return s.Lower == nil || s.Lower.Spec.VolumeName == "" }):
		return plan.Gathering
	}
	return plan.Complete
}

// placeholderClaims returns the lower claims for a placeholder, or nil if none is needed now.
func (g group) placeholderClaims() []*pvc {
	all, needed := slices.Clone(g.settled), false
	for _, s := range g.members {
		if s.Lower == nil {
			return nil
		}
		all, needed = append(all, s.Lower), needed || s.LowerWaits && s.Lower.Spec.VolumeName == ""
	}
	if !needed || g.stage() != plan.Gathering {
		return nil
	}
	return all
}

// placeholderName changes with the pod and its lower claims, so that each attempt has a placeholder of its own.
func placeholderName(owner string, upper *pod, claims []*pvc) string {
	attempt := []string{upper.Namespace, string(upper.UID)}
	for _, claim := range claims {
		attempt = append(attempt, claim.Name+"/"+string(claim.UID))
	}
	slices.Sort(attempt)
	return record.PlaceholderName(owner, upper.Name, attempt...)
}

// failureOf says why a placeholder cannot be scheduled or has failed, or returns "".
func failureOf(p *pod) string {
	for _, condition := range p.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse && condition.Reason == corev1.PodReasonUnschedulable {
			return "it cannot be scheduled: " + condition.Message
		}
	}
	if p.Status.Phase == corev1.PodFailed {
		return "it has failed: " + p.Status.Message
	}
	return ""
}
