package snapshot

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// The ledger follows what people asked for. It reads none of the syncer's records.

type promise string

const (
	onlyIfAsked       promise = "data goes only with an upper content that says Delete"
	lowerRetainWins   promise = "data stays if the lower cluster says Retain"
	outlivesSnapshots promise = "data stays while a VolumeSnapshot is bound to it"
	outlivesRestores  promise = "data stays while a restore from it is unfinished"
	rightData         promise = "a restore gets the data of its snapshot"

	servedOrTold promise = "a snapshot can be restored from, or an Event says why not"
	deletionEnds promise = "a deleted content goes, and its data with it unless something keeps that"
	nothingLeaks promise = "what is left below is reported"
	comesToRest  promise = "left alone, the syncer comes to rest"
)

// conditions are those that the upper cluster sets for destroying the data.
type conditions uint8

const (
	deletionAsked conditions = 1 << iota
	noSnapshotBound
	noRestoreUnfinished
	// windowOpen tells a window in which no condition has held from none.
	windowOpen
)

// history is the part of the ledger that follows from the changes to the servers alone.
type history struct {
	// handle is the one that the syncer has given out. Until then, nobody has been promised any data.
	handle string
	// retainedBelow is the lower content that somebody has retained, and filledFrom the data that the restore got.
	retainedBelow, filledFrom string
	// cameLate is set if the second content was created after the first had asked for the data's end.
	cameLate bool
	// retainedLate is set if an upper content was set to Retain after it had asked for the data's end.
	retainedLate bool
}

type ledger struct {
	// givenUp is set once the data's lower content has been deleted with good reason.
	givenUp bool
	// pulledAway is set if somebody has deleted the data's lower content, and the syncer could do nothing about that.
	pulledAway bool
	// spared is set if a user's snapshot was bound to the data while a deletion was asked for.
	spared bool
	// owed is set if the last upper content to go asked for the data's end.
	owed   bool
	broken promise
}

func (l *ledger) require(p promise, holds bool) {
	if !holds {
		l.broken = cmp.Or(l.broken, p)
	}
}

func (sc *scene) noteHandle() {
	for _, c := range sc.contents(upperSide) {
		sc.handle = cmp.Or(sc.handle, c.Status.Handle)
	}
}

// promised is the lower driver's handle of the data, or "".
func (h *history) promised() string {
	_, rest, _ := strings.Cut(h.handle, "/")
	name, _, _ := strings.Cut(rest, "/")
	return name
}

func asksToDestroy(c *content) bool { return sidecarActsOnDeletion(c) && c.Spec.Policy == policyDelete }

// keeper returns the snapshot of an upper content, if that is to keep the data.
func (sc *scene) keeper(c *content) *volumeSnapshot {
	s := sc.snapshot(upperSide, c.snapshotName())
	if s == nil || s.UID != c.Spec.Ref.UID || sidecarActsOnDeletion(c) {
		return nil
	}
	if s.Labels[record.LabelVeleroRestore] == "" || c.Spec.Policy != policyRetain {
		return s
	}
	claim := sc.restore(upperSide)
	if claim != nil && claim.Spec.DataSource.Name == s.Name {
		if unfilled(claim) {
			return s
		}
	} else if sc.now().Sub(s.CreationTimestamp.Time) < time.Hour {
		return s
	}
	return nil
}

func (sc *scene) conditionsMet() conditions {
	met := noSnapshotBound
	for _, c := range sc.contents(upperSide) {
		if asksToDestroy(c) {
			met |= deletionAsked
		}
		if sc.keeper(c) != nil && !sc.m.excused(lateContent, c.Name == secondName && sc.cameLate && !c.Status.Ready) {
			met &^= noSnapshotBound
		}
	}
	if !unfilled(sc.restore(upperSide)) || !unfilled(sc.restore(lowerSide)) {
		met |= noRestoreUnfinished
	}
	return met
}

// doomed reports whether the lower sidecar is going to destroy the data.
func (sc *scene) doomed() bool {
	return sc.handle != "" && slices.ContainsFunc(sc.contents(lowerSide), func(c *content) bool {
		return c.Status.Handle == sc.promised() && record.Terminating(c) && c.Spec.Policy == policyDelete
	})
}

func (sc *scene) keptBelow() bool {
	return sc.m.retains&plan.TheLowerContent != 0 || sc.retainedBelow != "" && sc.retainedBelow == sc.promised()
}

// auditWrite checks a write of the syncer's, which leads from s.at to at.
func (m *model) auditWrite(s *state, by worker, at *scene) {
	met := s.at.met
	if m.excused(lateChange, true) {
		met |= by.window
	}
	if !at.doomed() || s.at.doomed() {
		return
	}
	s.require(onlyIfAsked, met&deletionAsked != 0)
	s.require(outlivesSnapshots, met&noSnapshotBound != 0)
	s.require(outlivesRestores, met&noRestoreUnfinished != 0)
	s.givenUp = true
}

// auditChange notes what Kubernetes or a person does.
func (m *model) auditChange(s *state, c change) {
	if c.event != deleteLowerContent && c.event != deleteLowerSnapshot {
		return
	}
	s.givenUp = s.givenUp || c.event == deleteLowerContent && m.excused(destroyedBelow, c.to.doomed())
	for _, lower := range c.to.contents(lowerSide) {
		if lower.Spec.Source.Volume != "" && record.Terminating(lower) {
			// Only its snapshot keeps it now, and a pass that has read the content already may go on to delete that.
			own, midPass := c.to.snapshot(lowerSide, lower.snapshotName()), s.workers[0].window|s.workers[1].window|s.late.window != 0
			s.pulledAway = s.pulledAway || !lower.boundTo(own) || record.Terminating(own) || midPass
		}
	}
}

// audit checks any move from s.at to at.
func (m *model) audit(s *state, at *scene) {
	for _, w := range []*worker{&s.workers[0], &s.workers[1], &s.late} {
		if w.window != 0 {
			w.window |= at.met
		}
	}
	if at.data != s.at.data && s.at.hasData(at.promised()) && !at.hasData(at.promised()) {
		s.require(onlyIfAsked, s.givenUp)
		s.require(lowerRetainWins, !at.keptBelow())
	}
	if s.givenUp && at.hasData(at.promised()) && !at.doomed() {
		s.givenUp = false // It has been retained in time.
	}
	s.require(rightData, at.filledFrom == "" || at.filledFrom == at.promised())

	for _, c := range s.at.contents(upperSide) {
		if at.content(upperSide, c.Name) == nil {
			s.owed = asksToDestroy(c) && slices.Contains(c.Finalizers, boundProtection)
		}
	}
	for _, c := range at.contents(upperSide) {
		if user := at.snapshot(upperSide, c.snapshotName()); at.met&deletionAsked != 0 && user != nil && !sidecarActsOnDeletion(c) {
			s.spared = s.spared || user.Labels[record.LabelVeleroRestore] == "" || c.Spec.Policy == policyDelete
		}
	}
}

func (m *model) happened(s *state, e event) bool { return s.left[e] < m.budget[e] }

func (m *model) checkAtRest(s *state) promise {
	var l ledger
	at, restoring := s.at, unfilled(s.at.restore(upperSide))
	for i, name := range workerNames {
		c := at.content(upperSide, name)
		if c == nil {
			continue
		}
		l.require(deletionEnds, !sidecarActsOnDeletion(c) || restoring)
		if user := at.keeper(c); user != nil && !record.Terminating(user) && !record.Terminating(c) {
			served := m.source(s, user.Name).Why == "" && at.hasData(at.promised())
			lost := s.givenUp || m.happened(s, deleteLowerSnapshot) || m.happened(s, deleteLowerContent)
			l.require(servedOrTold, served || m.excused(toldOfALoss, lost && m.decide(s, i).Notice.Type == corev1.EventTypeWarning))
		}
	}
	l.require(servedOrTold, !restoring || m.source(s, at.restore(upperSide).Spec.DataSource.Name).Why != "")
	kept := s.spared || at.keptBelow() || m.happened(s, forceOutContent) || m.mayBeUnlisted(s, at.promised())
	if lower := at.content(lowerSide, at.promised()); lower != nil {
		kept = kept || m.excused(keptByItsSnapshot, record.Terminating(lower) && lower.Spec.Policy == policyRetain)
	}
	l.require(deletionEnds, !s.owed || kept || !at.hasData(at.promised()))
	l.require(nothingLeaks, !m.leaks(s))
	return l.broken
}

// leaks reports whether any data, lower snapshot or alias is left that neither an upper content nor the list of orphans leads to.
func (m *model) leaks(s *state) bool {
	at := s.at
	orphans := findOrphans(m.records, m.Owner, m.upperID(), at.snapshots(lowerSide), at.contents(lowerSide), at.contents(upperSide))
	hasHandle := func(c *content) bool { return c.handle() == at.handle }
	data := at.content(lowerSide, at.promised())
	inUse := data != nil && record.Terminating(data) && slices.ContainsFunc(at.contents(upperSide), hasHandle)
	accountedFor := func(name string, annotations map[string]string) bool {
		upper := strings.TrimPrefix(annotations[record.AnnUpperContent], "upper/")
		return at.content(upperSide, upper) != nil ||
			slices.ContainsFunc(orphans, func(o Finding) bool { return o.LowerSnapshot.Name == name || o.LowerContent == name }) ||
			m.excused(keptForAnother, inUse)
	}
	for _, lower := range at.snapshots(lowerSide) {
		if !accountedFor(lower.Name, lower.Annotations) && !record.Terminating(lower) {
			return true
		}
	}
	for _, lower := range at.contents(lowerSide) {
		if lower.Spec.Source.Snapshot != "" && !accountedFor(lower.Name, lower.Annotations) {
			return true
		}
	}
	for slot, key := range m.slots {
		name := key.Name.Name
		named := name == at.promised() && slices.ContainsFunc(at.contents(upperSide), hasHandle)
		if c := at.content(lowerSide, name); c != nil && name != at.promised() {
			named = c.boundTo(at.snapshot(lowerSide, c.snapshotName())) // That snapshot is accounted for.
		}
		listed := slices.ContainsFunc(orphans, func(o Finding) bool {
			c := at.content(lowerSide, o.LowerContent)
			return c != nil && c.handle() == name
		})
		if at.data[slot] && !named && !listed && !m.mayBeUnlisted(s, name) {
			return true
		}
	}
	return false
}

func (m *model) mayBeUnlisted(s *state, data string) bool {
	contentGone := s.at.content(lowerSide, data) == nil
	retained := m.retains != 0 || s.at.retainedBelow == data || m.happened(s, setPolicy)
	return m.excused(neverReady, retained && data != s.at.promised()) ||
		m.excused(lateRetain, contentGone && s.at.retainedLate) || m.excused(deletedBelow, contentGone && s.pulledAway)
}
