package search

import (
	"fmt"
	"strings"

	"github.com/tandem/tandem/syncer/internal/record"
)

// state is everything that the future depends on. It has no pointer, so it is copied and hashed as it is.
type state struct {
	objects contents
	workers [maxWorkers]worker
	lags    [maxLags]lag
	// late is a request that its sender has given up on, and that may still be applied.
	late requestID
	// backups has the latest backup of each cluster.
	backups contents
	// backedUp has a bit for each cluster that has one.
	backedUp uint8
	// claimsMade and volumesMade give the UIDs.
	claimsMade, volumesMade [clusterCount]uint8
	// placeholders says of each process whether it has one, and madeRoom is set once a crowded cluster has a node for it.
	placeholders [3]bool
	madeRoom     bool
	left         budget
	ledger       ledger
}

// event is a kind of thing that people do, or that goes wrong. Only so many of each happen in one run.
type event uint8

const (
	crash   event = iota // A process loses its memory. Its request in flight is applied at any later time, or never.
	timeout              // A request gets no answer, and is applied at any later time, or never. One can be late at a time.
	refusal              // A server refuses a request, as a quota or a webhook does.
	// One process's cache falls behind on one object, for any length of time. It replays up to three versions and skips the rest.
	staleCache

	deleteClaim
	deleteVolume
	moveClaim     // An unbound PVC goes to another node.
	setPolicy     // The upper PV is switched between Retain and Delete.
	reuseVolume   // A Released PV goes to a new PVC.
	createClaim   // A clone is created, and then a new PVC with its source's name.
	scheduleEarly // The upper scheduler gives one PVC of a pod a node, at any step.

	deleteLowerClaim
	deleteLowerVolume
	retainBelow
	offer // Somebody offers a lower PVC with data to the PVC, or withdraws the offer.

	loseObjects // The upper PV vanishes, alone or with its PVC.
	// One object comes back from a backup with a new UID, as saved or as Velero leaves it: in the upper cluster, or in a second one.
	restoreObject
	copyObject
	// A whole cluster goes back to its backup. That ends each reconcile, but not a request on its way to the other cluster.
	restoreEtcd
	restoreLowerEtcd
	restoreLowerObjects // As restoreObject, in the lower cluster.

	eventCount
)

var eventNames = [eventCount]string{
	"crash", "timeout", "refusal", "staleCache", "deleteClaim", "deleteVolume", "moveClaim", "setPolicy", "reuseVolume", "createClaim",
	"scheduleEarly", "deleteLowerClaim", "deleteLowerVolume", "retainBelow", "offer", "loseObjects", "restoreObject", "copyObject",
	"restoreEtcd", "restoreLowerEtcd", "restoreLowerObjects",
}

// budget is how often each event may happen.
type budget [eventCount]uint8

func (b budget) String() string {
	var parts []string
	for e, n := range b {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%s=%d", eventNames[e], n))
		}
	}
	return strings.Join(parts, " ")
}

func (b *budget) covers(other *budget) bool {
	if *b == *other {
		return true
	}
	for e, n := range other {
		if b[e] < n {
			return false
		}
	}
	return true
}

// spend returns a copy of the state in which the event has been paid for.
func (s *state) spend(e event) state {
	next := *s
	next.left[e]--
	return next
}

// move is one atomic step from a state.
type move struct {
	who, what string
	// forced is set for a step of the syncer or of Kubernetes, which is bound to be taken in the end. The others are
	// people's and faults, which may never happen.
	forced bool
}

// model gives the moves of one scenario.
type model struct {
	scenario
	store
	syncers
	records *record.Reader

	// from is the state that is being expanded, and visit takes each state that follows it.
	from  *state
	visit func(move, *state)
	// forcedMoves counts those that have been found for from.
	forcedMoves int
	// scratch is what visit is given, so that no state is allocated.
	scratch state
}

func newModel(sc scenario) *model {
	m := &model{scenario: sc, store: newStore(), records: record.NewReader()}
	m.syncers = newSyncers(sc)
	return m
}

// expand calls visit, always in the same order, with each state that follows s. visit must not keep the pointer.
func (m *model) expand(s *state, visit func(move, *state)) {
	m.from, m.visit = s, visit
	if m.noteResting(s); m.runPod(s) {
		return
	}
	m.forcedMoves = 0
	m.controllerMoves(s)
	m.syncerMoves(s)
	if m.lowerWaits && len(m.claimNames()) > 1 {
		m.placementMoves(s)
	}
	if m.pod != noPod {
		m.schedulerMoves(s, m.forcedMoves == 0)
	}
	m.faultMoves(s)
	m.userMoves(s)
	m.restoreMoves(s)
}

// emit completes a move: the ledger and the informers learn of the objects that it changed.
func (m *model) emit(mv move, next *state) {
	var changed slotSet
	if next.objects != m.from.objects {
		for at := range slot(maxSlots) {
			if next.objects[at] != m.from.objects[at] {
				changed |= 1 << at
			}
		}
		m.audit(next)
	}
	m.announce(mv, next, changed, nil)
}
