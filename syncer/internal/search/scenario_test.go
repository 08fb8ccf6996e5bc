package search

import (
	storagev1 "k8s.io/api/storage/v1"

	"github.com/tandem/tandem/syncer/internal/plan"
)

// firstVolume is the upper volume that is made for the first claim, db.
var firstVolume = "pvc-" + string(claimUID(upper, 1))

// scenario is the bounds of one search.
type scenario struct {
	name     string
	budget   budget
	replicas int
	// inUse starts the search from a claim that is served and has data, instead of one that has just been created.
	inUse bool
	// backedUp has that start be the backup, instead of any state.
	backedUp bool
	// copied starts it from that claim being served in the second cluster as well.
	copied bool
	// lowerWaits is set if the last cluster makes a disk only for a pod.
	lowerWaits bool
	// chain has a second syncer serve the lower cluster from the bottom one.
	chain bool
	// pod, unless it is noPod, has one pod wait for two new claims, with placeholders and a second lower cluster.
	pod trouble
	// lateRetain has a Retain count even after the volume was Released with policy Delete, as long as the lower claim
	// has not been deleted. A single cluster promises no such thing. It holds if one process does all the deleting.
	lateRetain bool
	// decide takes the place of plan.Next, to take a rule out.
	decide func(*plan.World) plan.Decision
}

// last is the cluster that has the disks.
func (sc *scenario) last() cluster {
	if sc.chain {
		return bottom
	}
	return lower
}

func (sc *scenario) hasDisks(c cluster) bool { return c == sc.last() || c == bottom }

// claimNames is the upper claims in the order in which they may be created.
func (sc *scenario) claimNames() []string {
	if sc.pod != noPod {
		return []string{"db", "log"}
	}
	return []string{"db", "clone", "db"}[:1+sc.budget[createClaim]]
}

// mustServe reports whether nothing can happen that would excuse a claim without its disk, even with an Event.
func (sc *scenario) mustServe() bool {
	b := sc.budget
	return !sc.copied && b[deleteLowerVolume]+b[loseObjects]+b[restoreObject]+b[copyObject]+b[restoreEtcd]+b[restoreLowerEtcd]+b[restoreLowerObjects]+b[createClaim] == 0
}

func (sc *scenario) decision(w *plan.World) plan.Decision {
	if sc.decide != nil {
		return sc.decide(w)
	}
	return plan.Next(w)
}

// settings have no patience, so that whatever the plan would do after a wait, it may do at any time.
func (sc *scenario) settings(owner string) *plan.Settings {
	always := func(string) bool { return true }
	return &plan.Settings{
		Owner: owner, Classes: map[string]string{className: className}, ServeNamespace: always, CopyKey: always,
		EmptyClaimsWait: sc.pod != noPod,
	}
}

func (sc *scenario) class(c cluster) *storagev1.StorageClass {
	if c == sc.last() && sc.lowerWaits || sc.pod != noPod {
		return &storagev1.StorageClass{VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)}
	}
	return &storagev1.StorageClass{}
}

func (m *model) start() state {
	var s state
	m.createClaim(&s, "db", "")
	if m.pod != noPod {
		m.createClaim(&s, "log", "")
		for at := range m.claims[upper].all {
			m.change(&s, at, "chooses first", 0, selectNode(nodeOf(owner)))
		}
	}
	if m.inUse {
		m.settle(&s)
	}
	if m.backedUp {
		m.takeBackup(&s, upper)
	}
	if m.copied {
		for at := range m.slotsIn(upper).all {
			if s.objects[at] != 0 {
				m.create(&s, m.slotOf(place{second, m.places[at].ObjectName}), s.objects[at])
			}
		}
		m.settle(&s)
	}
	s.left = m.budget
	return s
}

// settle takes the first move until there is none. It gives up on a loop, which the search then finds.
func (m *model) settle(s *state) {
	for moves, moved := 0, true; moved && moves < 200; moves++ {
		from := *s
		moved = false
		m.expand(&from, func(_ move, next *state) {
			if !moved {
				*s, moved = *next, true
			}
		})
	}
}
