package placement

import (
	"fmt"
	"slices"

	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/tandem/tandem/syncer/internal/plan"
)

// Group is the claims of one upper pod that waits for them, or one claim for which no pod waits. Its methods are pure.
type Group struct {
	pod    *pod
	claims []plan.Standing
	// members are those of the claims that are new, and are to get their disks now.
	members []plan.Standing
}

// NewGroup takes a nil pod for a claim that has none.
func NewGroup(p *pod, claims ...plan.Standing) Group {
	g := Group{pod: p, claims: claims}
	// The scheduler does not look at a pod until its Immediate claims are Bound.
	immediateFirst := slices.ContainsFunc(claims, func(s plan.Standing) bool { return s.New && !s.Waits })
	for _, s := range claims {
		if s.New && !g.clonesAMember(s) && (!s.Waits || !immediateFirst || g.skippedScheduler()) {
			g.members = append(g.members, s)
		}
	}
	return g
}

// key is the pod's namespace and name, or else the name of the claim's volume, which has no slash.
func (g Group) key() string {
	if g.pod != nil {
		return keyOf(g.pod)
	}
	return g.claims[0].Volume
}

func keyOf(p *pod) string { return cache.MetaObjectToName(p).String() }

func claimsOf(p *pod) (names []cache.ObjectName) {
	for i := range p.Spec.Volumes {
		name := cache.ObjectName{Namespace: p.Namespace}
		switch volume := &p.Spec.Volumes[i]; {
		case volume.PersistentVolumeClaim != nil:
			name.Name = volume.PersistentVolumeClaim.ClaimName
		case volume.Ephemeral != nil:
			name.Name = ephemeral.VolumeClaimName(p, volume)
		}
		if name.Name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func (g Group) skippedScheduler() bool { return g.pod != nil && g.pod.Spec.NodeName != "" }

// clonesAMember reports whether a claim is a clone of another new one, and so has to wait until that is Bound.
func (g Group) clonesAMember(s plan.Standing) bool {
	return s.New && slices.ContainsFunc(g.claims, func(other plan.Standing) bool {
		return other.New && other.Claim.Name == plan.CloneSourceOf(s.Claim)
	})
}

func hasDisk(s plan.Standing) bool { return s.Lower != nil && s.Lower.Spec.VolumeName != "" }

func livesElsewhere(s plan.Standing) bool { return s.Home == plan.Elsewhere }

// Verdict says what the other claims mean for one of them.
func (g Group) Verdict(s plan.Standing) (verdict plan.Pod) {
	wait := func(format string, other plan.Standing) {
		if s.New && verdict.Wait == "" {
			verdict.Wait = fmt.Sprintf(format, other.Claim.Name)
		}
	}
	for _, other := range g.claims {
		if other.Volume == s.Volume || other.Claim == nil {
			continue
		}
		verdict.Stays = verdict.Stays || other.Home == plan.Here || other.DiskBegun
		verdict.Siblings = verdict.Siblings || other.New || livesElsewhere(other)
		switch {
		case s.Home == plan.Here:
		case livesElsewhere(other):
			wait("claim %s of its pod can be served only from another lower cluster, so this one is left to that cluster's syncer", other)
		case other.Home == plan.Undecided && !g.clonesAMember(other):
			wait("waiting for the data source of claim %s, which decides where its pod runs", other)
		}
	}
	for _, other := range g.members {
		if s.Waits && other.Waits && other.Volume != s.Volume && other.Placement != plan.PlacedHere && !g.skippedScheduler() {
			wait("waiting for claim %s of its pod to choose this lower cluster too", other)
		}
	}
	return verdict
}

// ToSteer returns the claims whose selected node has to be one of ours, because the pod can run nowhere else.
func (g Group) ToSteer() (claims []plan.Standing) {
	tiedHere := slices.ContainsFunc(g.claims, func(s plan.Standing) bool {
		return s.Home == plan.Here || s.New && hasDisk(s) && s.Placement != plan.PlacedElsewhere
	})
	tiedElsewhere := slices.ContainsFunc(g.claims, livesElsewhere)
	for _, s := range g.claims {
		onOtherNode := s.Placement == plan.PlacedElsewhere && plan.SelectedNode(s.Claim) != ""
		handedBackWithDisk := s.Placement == plan.Unplaced && s.Waits && hasDisk(s)
		if s.New && (onOtherNode || handedBackWithDisk) && (s.Home == plan.Here || tiedHere && !tiedElsewhere && g.pod != nil) {
			claims = append(claims, s)
		}
	}
	return claims
}

// GoBackWith returns the other claims that are handed back when one is. While any of them has its selected node, the
// scheduler can choose no other.
func (g Group) GoBackWith(s plan.Standing) []plan.Standing {
	return slices.DeleteFunc(slices.Clone(g.claims), func(other plan.Standing) bool {
		return other.Volume == s.Volume || !s.Waits || !other.New || !other.Waits || other.Placement != plan.PlacedHere
	})
}

// PlaceholderClaims returns the claims that the group's placeholder stands for, or nil if it needs none now. Those that
// have their disks are among them, since the new disks must be within reach of theirs.
func (g Group) PlaceholderClaims() []plan.Standing {
	claims, members := slices.Clone(g.claims), slices.Clone(g.members)
	if slices.ContainsFunc(members, func(s plan.Standing) bool { return s.Home == plan.Undecided }) {
		// The source that it waits for may be made from one of the others, so those that can only be here go ahead.
		notTiedHere := func(s plan.Standing) bool { return s.Home != plan.Here }
		claims, members = slices.DeleteFunc(claims, notTiedHere), slices.DeleteFunc(members, notTiedHere)
	}
	needed := slices.ContainsFunc(claims, func(s plan.Standing) bool { return s.NeedsPlaceholder })
	early := slices.ContainsFunc(members, func(s plan.Standing) bool { return s.Lower == nil || g.Verdict(s).Wait != "" })
	// An empty claim can wait for its pod, which knows better where the disk should be.
	awaitsPod := needed && g.pod == nil && plan.DataSourceOf(&g.claims[0].Lower.Spec) == nil
	if !needed || early || awaitsPod {
		return nil
	}
	return slices.DeleteFunc(claims, func(s plan.Standing) bool { return s.Lower == nil })
}
