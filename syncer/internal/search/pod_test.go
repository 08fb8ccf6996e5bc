package search

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/placement"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Placeholders, and the scenarios in which one pod has the claims db and log, and either of two lower clusters can serve them.
// What a pod's claims mean for each other is decided by the real placement.Group.

// trouble is what is wrong with the lower cluster that the upper scheduler chooses first.
type trouble uint8

const (
	noPod trouble = iota
	// crowded has no node for a placeholder, until it makes room.
	crowded
	// logFails cannot make the disk of the claim log.
	logFails
)

// placing is what package placement would do about a job's claim.
type placing struct {
	// placeholderFor is the lower claims that its placeholder should name.
	placeholderFor []string
	steer          bool
	goBackWith     []plan.Standing
}

// gatherPod is placement.Controller.PodOf.
func (m *model) gatherPod(r *loop.Reader, j *job, w *plan.World, unschedulable bool) placing {
	own := w.Standing()
	g := placement.NewGroup(nil, own)
	if m.pod != noPod {
		r.Aside(func() {
			g = placement.NewGroup(&corev1.Pod{}, own, m.world(r, &m.jobs[j.index^1], plan.Memory{}).Standing())
		})
		r.SeenDeleted = w.SeenDeleted()
	}
	if w.Pod = g.Verdict(own); own.NeedsPlaceholder && unschedulable {
		w.Pod.Failure = "its placeholder cannot be scheduled"
	}
	result := placing{
		goBackWith: g.GoBackWith(own),
		steer:      slices.ContainsFunc(g.ToSteer(), func(s plan.Standing) bool { return s.Volume == own.Volume }),
	}
	for _, s := range g.PlaceholderClaims() {
		if result.placeholderFor = append(result.placeholderFor, s.Lower.Name); s.SourceClaim != nil {
			result.placeholderFor = append(result.placeholderFor, s.SourceClaim.Name)
		}
	}
	return result
}

func (m *model) fails(c cluster, claim *pvc) bool {
	return m.pod == logFails && c == lower && claim.Name == "log" && plan.SelectedNode(claim) != ""
}

func (m *model) unschedulable(s *state, j *job) bool {
	return m.pod == crowded && j.lower == lower && !s.madeRoom && s.placeholders[j.process]
}

func selectNode(node string) func(object) {
	return func(o object) { metav1.SetMetaDataAnnotation(o.ObjectMeta, volumehelper.AnnSelectedNode, node) }
}

// placementMoves are those of package placement, and of the lower scheduler for a placeholder.
func (m *model) placementMoves(s *state) {
	var wanted [len(s.placeholders)][]string
	for i := range m.jobs {
		j := &m.jobs[i]
		o := m.look(s, j)
		if wanted[j.process] = append(wanted[j.process], o.placeholderFor...); o.steer && s.lags == [maxLags]lag{} {
			m.control(s, j.name, m.slotOf(claimAt(j.upper, j.claim)), "steers to "+j.node, 0, selectNode(j.node))
		}
	}
	for i := range m.jobs {
		j := &m.jobs[i]
		if i > 0 && m.jobs[i-1].process == j.process {
			continue
		}
		if needed := len(wanted[j.process]) > 0; needed != s.placeholders[j.process] {
			next := *s
			next.placeholders[j.process] = needed
			m.emit(move{j.name, "creates or deletes its placeholder", true}, &next)
		}
		if !s.placeholders[j.process] || m.unschedulable(s, j) {
			continue
		}
		// A placeholder that is no longer wanted can be scheduled until it is deleted.
		for at := range m.claims[j.lower].all {
			claim := m.claim(s.objects[at])
			named := claim != nil && (m.pod != noPod || slices.Contains(wanted[j.process], claim.Name))
			if named && claim.Spec.VolumeName == "" && plan.SelectedNode(claim) == "" && !record.Terminating(claim) {
				m.control(s, "lower scheduler", at, "chooses a node for a placeholder", 0, selectNode("worker"))
			}
		}
	}
	if m.pod == crowded && !s.madeRoom {
		next := *s
		next.madeRoom = true
		m.emit(move{"lower cluster", "makes room", false}, &next)
	}
}

// schedulerMoves give the pod's unplaced claims a node. The scheduler keeps to the node that another claim has, and otherwise
// leaves the troubled cluster. It is bound to act once the syncers rest, and may act sooner as far as the budget goes.
func (m *model) schedulerMoves(s *state, othersRest bool) {
	node := m.jobs[2].node
	var unplaced []slot
	for i := range m.jobs[:2] {
		j := &m.jobs[i]
		switch claim, volume := m.claimOf(s, j), m.volumeOf(s, j); {
		case claim == nil:
			return
		case volume != nil:
			node = nodeOf(record.OwnerOf(volume))
		case plan.SelectedNode(claim) != "":
			node = plan.SelectedNode(claim)
		default:
			unplaced = append(unplaced, m.slotOf(claimAt(upper, j.claim)))
		}
	}
	if len(unplaced) > 0 && othersRest {
		next := *s
		for _, at := range unplaced {
			m.change(&next, at, "chooses "+node, 0, selectNode(node))
		}
		m.emit(move{"scheduler", "chooses " + node, true}, &next)
	}
	for _, at := range unplaced {
		if s.left[scheduleEarly] > 0 {
			next := s.spend(scheduleEarly)
			m.change(&next, at, "chooses "+node, 0, selectNode(node))
			m.emit(move{"scheduler", "chooses " + node + " for one claim", false}, &next)
		}
	}
}

func nodeOf(owner string) string { return owner + "-node" }

// checkPodAtRest checks that the pod's claims are in one lower cluster, and Bound unless an Event says that one fails there.
func (m *model) checkPodAtRest(s *state) promise {
	var nodes []string
	for i := range m.jobs[:2] {
		claim, volume := m.claimOf(s, &m.jobs[i]), m.volumeOf(s, &m.jobs[i])
		switch {
		case claim.Status.Phase == corev1.ClaimBound:
			nodes = append(nodes, nodeOf(record.OwnerOf(volume)))
		case m.pod == logFails && claim.Name == "log" && m.look(s, &m.jobs[i]).told:
			nodes = append(nodes, plan.SelectedNode(claim))
		default:
			return podComesToRest
		}
	}
	if nodes[0] != nodes[1] || s.placeholders[1] || s.placeholders[0] && m.pod != logFails {
		return podComesToRest
	}
	return 0
}
