package search

import (
	"time"

	corev1 "k8s.io/api/core/v1"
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
	// retains says of each cluster whether its class does.
	retains [clusterCount]bool
	// offered starts the search with a lower claim offered to db, which must then get that one's data.
	offered bool
	// repeats has the loop remember its last patch from one pass to the next, which multiplies the states.
	repeats bool
	// without is an excuse that the ledger does not accept.
	without excuse
	// The rest take a rule out. skipsReads answers live reads from the cache, deaf ignores what was asked for when it comes to waking,
	// and decide takes the place of plan.Next.
	skipsReads, deaf bool
	decide           func(*plan.World) plan.Decision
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
	return !sc.copied && b[deleteLowerVolume]+b[loseObjects]+b[restoreObject]+b[copyObject]+b[restoreEtcd]+b[restoreLowerEtcd]+b[restoreLowerObjects]+b[createClaim]+b[offer]/2 == 0
}

// settings have no patience, so that whatever the plan would do after a wait, it may do at any time.
func (sc *scenario) settings(owner string) *plan.Settings {
	var waits plan.Waits
	if sc.budget[refusal] > 0 {
		waits.HandBack = time.Second // A claim is handed back once, and not for ever while a refusal lasts.
	}
	always := func(string) bool { return true }
	return &plan.Settings{
		Owner: owner, Classes: map[string]string{className: className}, ServeNamespace: always, CopyKey: always,
		MapNamespace: func(upper string) string { return upper }, EmptyClaimsWait: sc.pod != noPod, Waits: waits,
	}
}

func (sc *scenario) class(c cluster) *storagev1.StorageClass {
	class := &storagev1.StorageClass{ReclaimPolicy: new(corev1.PersistentVolumeReclaimDelete)}
	if sc.retains[c] {
		class.ReclaimPolicy = new(corev1.PersistentVolumeReclaimRetain)
	}
	if c == sc.last() && sc.lowerWaits || sc.pod != noPod {
		class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
	}
	return class
}

func (m *model) start() state {
	var s state
	if m.offered || m.budget[offer] > 0 {
		m.lend(&s)
	}
	if m.offered {
		m.change(&s, m.slotOf(claimAt(lower, "lent")), "offers", 0, makeOffer)
		s.ledger.users[firstUser].expects = lentData
	}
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
