package search

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// sight is all that a job's next request depends on.
type sight struct {
	objects contents
	mind    mindID
	job     uint8
	// unschedulable is set if the process has a placeholder for which there is no node.
	unschedulable bool
}

// outcome is a loop.Request, in the model's terms.
type outcome struct {
	sight
	// next is the mind once the request is made.
	next mindID
	// read is the key of a live read.
	read    loop.Key
	request requestID
	// afterRead has the mind that follows each answer.
	afterRead map[contents]mindID
	text      string
	state     plan.State
	notice    plan.Notice
	// asked is what wakes a job that rests. It is nil if the process then forgets the job.
	asked []loop.Key
	// onePhase is set if exactly one phase held.
	onePhase bool
	// told is set if there is an Event, and strays if a lower claim is reported as a stray.
	told, strays bool
	// podGets is the lower claim that PreparePod would give a pod of the upper claim podOf.
	podGets string
	podOf   record.ClaimID
	placing
}

func (o *outcome) rests() bool { return o.request == 0 && o.read == loop.Key{} }

// planFor runs the real loop, once for each sight.
func (m *model) planFor(s *state, j *job, mind mindID) *outcome {
	v := sight{mind: mind, job: j.index, unschedulable: m.unschedulable(s, j)}
	for at := range (m.slotsIn(j.upper) | m.slotsIn(j.lower)).all {
		v.objects[at] = s.cached(j.process, at)
	}
	o := m.plans[v]
	if o == nil {
		o = m.makePlan(j, v)
		m.plans[v] = o
	}
	return o
}

// look is planFor for a look at the caches alone, as PreparePod and package placement take.
func (m *model) look(s *state, j *job) *outcome {
	return m.planFor(s, j, m.minds.values[s.workers[j.index].mind].atRest)
}

// world gathers with the real code, and adds what the lower cluster's Events and the host would have said.
func (m *model) world(r *loop.Reader, j *job, memory plan.Memory) *plan.World {
	w := &plan.World{Name: j.volume, Memory: memory, Unhurried: true, UpperCluster: j.upper.id(), LowerCluster: j.lower.id()}
	w.ClaimName = cache.NewObjectName(namespace, j.claim)
	m.gatherer(j).World(r, w)
	w.ForPod = w.Record != nil && w.InUse() && w.Claim.Status.Phase == corev1.ClaimBound // A pod is always trying.
	w.Failing = w.Lower != nil && m.fails(j.lower, w.Lower.PersistentVolumeClaim)
	return w
}

func (m *model) makePlan(j *job, v sight) *outcome {
	o, next := &outcome{sight: v}, m.minds.values[v.mind]
	var w *plan.World
	r := next.Next(cacheOf{m, j, v.objects}, now, func(r *loop.Reader) plan.Decision {
		w = m.world(r, j, next.Memory)
		o.placing = m.gatherPod(r, j, w, v.unschedulable)
		holds := plan.Phases(w)
		if first := slices.Index(holds[:], true); first < 0 || slices.Contains(holds[first+1:], true) {
			return plan.Decision{}
		}
		if o.podOf = (record.ClaimID{}); w.Claim != nil && w.UsableBy(w.Claim) {
			o.podGets, o.podOf = w.Lower.Name, record.IDOf(w.Claim)
		}
		if o.onePhase = true; m.decide != nil {
			return m.decide(w)
		}
		return m.gatherer(j).Next(r, w)
	})
	// No time passes, and the pod is put into each world, so the rest of what a world shows would only tell states apart.
	next.Witness(w)
	next.Since, next.SawFailure, next.ForPod = time.Time{}, false, false
	o.state, o.notice, o.told, o.strays = r.State, r.Notice, r.Notice != plan.Notice{}, len(w.Strays) > 0
	switch o.text = "decides to " + r.Step.String(); {
	case r.Rests():
		o.text += " " + r.Notice.Reason
		if next.End(r.Decision); r.State != plan.NotOurs || r.Recheck > 0 || w.WorthRemembering() {
			o.asked = r.Asked
		}
	case r.Read:
		o.afterRead = map[contents]mindID{}
		o.read, o.text = r.Key, "reads "+place{j.clusterOf(r.Kind), r.Name}.String()
	default:
		sibling := r.Step == plan.HandBack && len(o.goBackWith) > 0
		if sibling {
			r.Decision = plan.Edit(plan.HandBack, o.goBackWith[0].Claim, record.HandBack)
		}
		o.request = m.requestFor(j, r, sibling)
	}
	o.next = m.mindID(next)
	return o
}

func (m *model) requestFor(j *job, sent loop.Request, sibling bool) requestID {
	var o object
	if claim, isClaim := sent.Object.(*pvc); isClaim {
		o = claimObject(claim)
	} else {
		o = volumeObject(sent.Object.(*pv))
	}
	r := request{step: sent.Step, patch: sent.Patch, key: sent.Key, sibling: sibling}
	r.at = m.slotOf(place{j.clusterOf(sent.Step.Rule().Object), cache.MetaObjectToName(o.ObjectMeta)})
	if r.object = m.intern(o.clone()); sent.Step.Rule().Verb != record.Create {
		r.base = r.object
	}
	if sent.Patch != "" {
		r.object = m.memoized(edit{of: r.base, what: sent.Patch}, func() object { return o.patched(sent.Patch) })
	}
	return m.requests.number(r, r)
}
