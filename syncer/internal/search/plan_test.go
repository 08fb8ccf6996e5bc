package search

import (
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// sight is all that a plan depends on.
type sight struct {
	objects  contents
	answered slotSet
	track    trackID
	job      uint8
	searched bool
	// unschedulable is set if the process has a placeholder for which there is no node.
	unschedulable bool
	// staying has a bit for each job of the process whose lower claim is there to stay.
	staying uint16
}

// outcome is a plan, in the model's terms.
type outcome struct {
	track   trackID
	request requestID
	reading reading
	text    string
	state   plan.State
	// told is set if there is an Event, and strays if a lower claim is reported as a stray.
	told, strays bool
	// podGets is the lower claim that PreparePod would give a pod of the upper claim podOf.
	podGets string
	podOf   record.ClaimID
	placing
}

func (o *outcome) rests() bool { return o.request == 0 && o.reading == reading{} }

func (m *model) sightOf(s *state, j *job, w *worker) sight {
	v := sight{answered: w.answered, track: w.track, job: j.index, searched: w.searched != 0, unschedulable: m.unschedulable(s, j)}
	for at := range (m.slotsIn(j.upper) | m.slotsIn(j.lower)).all {
		if v.objects[at] = w.answers[at]; !w.answered.has(at) {
			v.objects[at] = s.cached(j.process, at)
		}
	}
	for i := range m.jobs {
		if other := &m.jobs[i]; other != j && other.process == j.process && m.tracks.values[s.workers[i].track].stays {
			v.staying |= 1 << i
		}
	}
	return v
}

// planFor runs the real plan, once for each sight.
func (m *model) planFor(s *state, j *job, w *worker) *outcome {
	v := m.sightOf(s, j, w)
	o := m.plans[v]
	if o == nil {
		o = m.makePlan(j, v)
		m.plans[v] = o
	}
	return o
}

// makePlan is one round of pass.takeSteps.
func (m *model) makePlan(j *job, v sight) *outcome {
	p := &pass{model: m, job: j, sight: v, track: m.tracks.values[v.track]}
	w, tr := p.gather(), p.track
	if tr.doubted &^= w.Live; tr.doubted&plan.TheLowerClaim == 0 {
		tr.attempted = cache.ObjectName{}
	}
	tr.Witness(w)
	o := &outcome{strays: len(w.Strays) > 0, placing: p.gatherPod(w)}
	w.DiskComing = w.MayGiveUpLowerClaim() && p.diskNames(w.Lower)
	if usable(w) {
		o.podGets, o.podOf = w.Lower.Name, record.IDOf(w.Claim)
	}

	d := plan.Decision{Step: plan.ReadLive, Read: tr.doubted}
	if tr.doubted == 0 {
		d = m.decision(w)
	}
	o.state, o.told, o.text = d.State, d.Notice != plan.Notice{}, "decides to "+d.Step.String()
	switch d.Step {
	case plan.NoStep:
		o.text += " " + d.Notice.Reason
		tr.stays = len(m.claimNames()) > 1 && (d.State.HoldsItsName() || len(w.Strays) > 0)
	case plan.ReadLive:
		o.reading = p.toRead(d.Read)
	default:
		if d.Step == plan.HandBack && len(o.goBackWith) > 0 {
			d = plan.PatchClaim(plan.HandBack, o.goBackWith[0].Claim, record.HandBack)
		}
		r := p.requestFor(d)
		o.request = m.requests.number(r, r)
	}
	o.track = m.trackID(tr)
	return o
}

func (p *pass) toRead(objects plan.Objects) reading {
	r := reading{volume: p.find(&p.sight.objects, volumeAt(p.job.upper, p.job.volume))}
	for object, asked := range p.asked {
		if objects&plan.Objects(object) != 0 {
			r.slots |= asked &^ p.sight.answered
		}
	}
	if p.sought && objects&plan.TheLowerVolume != 0 {
		r.search = 1
	}
	return r
}

func (p *pass) requestFor(d plan.Decision) request {
	rule, c := d.Step.Rule(), p.job.lower
	if rule.Object == plan.TheUpperClaim || rule.Object == plan.TheUpperVolume {
		c = p.job.upper
	}
	var o object
	if d.Claim != nil {
		o = claimObject(d.Claim)
	} else {
		o = volumeObject(d.Volume)
	}
	r := request{step: d.Step, at: p.slotOf(place{c, cache.MetaObjectToName(o.ObjectMeta)})}
	switch rule.Verb {
	case plan.Create:
		r.object = p.intern(o)
	case plan.Delete:
	default:
		r.object = p.memoized(edit{of: p.sight.objects[r.at], what: d.Patch}, func() object { return p.get(p.sight.objects[r.at]).patched(d.Patch) })
	}
	return r
}
