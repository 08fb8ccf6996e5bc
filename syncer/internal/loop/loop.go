// Package loop is the reconcile of a volume or a snapshot, as a value. It gives the next request, and takes its answer. It makes
// no request itself, so the controller, the search and package inspect all run this very code.
//
// Invariants:
//   - A step is given only after the live reads that its rule lists.
//   - A write can take long, so a live read vouches for one write only.
//   - After a write whose outcome is unknown, its object is read live before anything else is written.
//   - A copy of a Loop is independent of the original.
package loop

import (
	"cmp"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Loop has no state at first. Between two passes it keeps only the refusals, the doubt and the last patch.
type Loop struct {
	Refusals map[plan.Step]plan.Refusal
	// doubted is the object of a write that may or may not have been applied.
	doubted Key
	// LastPatch is the checksum of the latest patch that succeeded, and lastStep its step if that was in this pass.
	LastPatch uint32
	lastStep  plan.Step
	lastLook  glance
	// answers are in the order of their kinds.
	answers []answer
}

// Request is a live read, a write, or neither if the decision is to rest.
type Request struct {
	// Key is what to read or write.
	Key
	plan.Decision
	// Read is set if Key has to be read before the decision can be taken.
	Read bool
	// Asked is all that the decision depends on.
	Asked []Key
}

// Rests reports whether the pass is over.
func (r Request) Rests() bool { return !r.Read && r.Step == plan.NoStep }

// Next returns the next request. decide gathers a world through the Reader, and plans.
func (l *Loop) Next(c Cache, now time.Time, decide func(*Reader) plan.Decision) Request {
	r := &Reader{cache: c, answers: l.answers, Attempts: plan.Attempts{Now: now, Refusals: l.Refusals}}
	d := decide(r)
	if l.forgetOvertaken(r.glance()) {
		return l.Next(c, now, decide)
	}
	next := Request{Decision: d, Asked: r.asked}
	rule := d.Step.Rule()
	needed := rule.Reads &^ (rule.OrSeenDeleted & r.SeenDeleted)
	repeated := d.Patch != "" && checksum(d.Object.GetName(), d.Patch) == l.LastPatch
	if repeated {
		// Another replica may have undone it, and the two would take turns for as long as one has a stale cache.
		needed = ^plan.Objects(0)
	}
	switch next.Key = cmp.Or(l.doubted, r.firstUnanswered(needed)); {
	case next.Key != Key{}:
		next.Read = true
	case repeated && d.Step == l.lastStep:
		l.lastStep = plan.NoStep
		l.refuse(d, plan.Refusal{
			Since: now, Message: "the API server accepts the change and then drops it: look for an admission webhook or a disabled feature",
		})
		return l.Next(c, now, decide)
	case d.Step != plan.NoStep:
		next.Key, l.answers = Key{Kind: rule.Object, Name: cache.MetaObjectToName(d.Object)}, nil
	}
	return next
}

// checksum is zero for no patch. It covers the name, since two lower claims can need the same patch. A collision can delay a step,
// and cause none.
func checksum(name, patch string) uint32 {
	if patch == "" {
		return 0
	}
	return crc32.ChecksumIEEE([]byte(name + patch))
}

// glance is what a look shows of the changes that can overtake an answer.
type glance struct {
	// volume has the versions of the upper volumes, and deletedBelow counts the lower claims that are being deleted.
	volume       string
	deletedBelow uint8
}

func (r *Reader) glance() (g glance) {
	for i, key := range r.evidence {
		if key.Kind&(plan.TheUpperVolume|plan.TheLowerClaim) == 0 || key.Topic != "" || slices.Contains(r.evidence[:i], key) {
			continue
		}
		for _, obj := range r.find(key) {
			if key.Kind == plan.TheUpperVolume {
				g.volume += "/" + obj.GetResourceVersion()
			} else if record.Terminating(obj) {
				g.deletedBelow++
			}
		}
	}
	return g
}

// forgetOvertaken drops the answers that say nothing of what has changed since the last look, and reports whether it did.
func (l *Loop) forgetOvertaken(now glance) bool {
	var overtaken plan.Objects
	if now.volume != l.lastLook.volume && now.volume != "" {
		overtaken |= plan.TheUpperClaim // The volume may be released, or be for a claim that was made after we looked.
	}
	if now.deletedBelow > l.lastLook.deletedBelow {
		overtaken |= plan.TheUpperClaim | plan.TheUpperVolume // Our finalizer comes off only on reads that follow the deletion.
	}
	l.lastLook = now
	return overtaken != 0 && l.forget(func(a answer) bool { return a.Kind&overtaken != 0 })
}

// firstUnanswered returns the evidence of these kinds that is to be read first, or the zero Key.
func (r *Reader) firstUnanswered(kinds plan.Objects) (first Key) {
	for _, key := range r.evidence {
		if _, answered := r.answerTo(key); !answered && key.Kind&kinds != 0 && (first == Key{} || key.Kind < first.Kind) {
			first = key
		}
	}
	return first
}

// forget reports whether there was such an answer.
func (l *Loop) forget(outdated func(answer) bool) bool {
	before := len(l.answers)
	l.answers = slices.DeleteFunc(slices.Clone(l.answers), outdated)
	return len(l.answers) < before
}

// Read takes the answer to a live read: one object, none, or a list.
func (l *Loop) Read(key Key, objects []Object) {
	// The lower claim may have got its disk since we looked for that.
	l.forget(func(a answer) bool {
		return key.Kind == plan.TheLowerClaim && a.Kind == plan.TheLowerVolume && (len(a.objects) == 0 || a.Topic == All)
	})
	l.answers = append(l.answers, answer{key, objects})
	slices.SortStableFunc(l.answers, func(a, b answer) int { return cmp.Compare(a.Kind, b.Kind) })
	if key == l.doubted {
		l.doubted = Key{}
	}
}

// Wrote takes the answer to a write that has succeeded. It is nil if the server sent no object.
func (l *Loop) Wrote(r Request, answered Object) {
	if l.lastStep, l.LastPatch = r.Step, checksum(r.Name.Name, r.Patch); answered != nil {
		l.answers = []answer{{r.Key, []Object{answered}}}
	}
	l.forgetRefusals(func(step plan.Step, _ plan.Refusal) bool { return step == r.Step })
}

// Refused takes the answer that a write is wrong. It is tried again all the same, at intervals that grow from a second to
// about two minutes, because a quota can be raised, or a policy changed.
func (l *Loop) Refused(r Request, why string, now time.Time) {
	refusal := plan.Refusal{Message: why, Since: now, Backoff: time.Second}
	if last, found := l.Refusals[r.Step]; found && last.Patch == r.Patch {
		refusal.Since, refusal.Backoff = last.Since, min(max(2*last.Backoff, time.Second), 128*time.Second)
	}
	refusal.RetryAt = now.Add(refusal.Backoff)
	l.refuse(r.Decision, refusal)
}

func (l *Loop) refuse(d plan.Decision, refusal plan.Refusal) {
	refusal.Patch = d.Patch
	all := map[plan.Step]plan.Refusal{}
	maps.Copy(all, l.Refusals)
	all[d.Step], l.Refusals = refusal, all
}

func (l *Loop) forgetRefusals(outdated func(plan.Step, plan.Refusal) bool) {
	l.Refusals = maps.Clone(l.Refusals)
	if maps.DeleteFunc(l.Refusals, outdated); len(l.Refusals) == 0 {
		l.Refusals = nil
	}
}

// Doubt takes the news that a write may or may not have been applied.
func (l *Loop) Doubt(r Request) {
	if r.Step != plan.CreateNamespace { // The syncer may not get a namespace, and nothing rests on one's absence.
		l.doubted = r.Key
	}
}

// End ends a pass, with its last decision.
func (l *Loop) End(d plan.Decision) {
	if d.Step == plan.NoStep && d.State.Served() && d.Notice == (plan.Notice{}) {
		// A server before Kubernetes 1.32 drops part of a status. That gives no warning, and must not be sent again and again.
		l.forgetRefusals(func(step plan.Step, r plan.Refusal) bool { return step != plan.UpdateStatus || !r.RetryAt.IsZero() })
	}
	*l = Loop{Refusals: l.Refusals, doubted: l.doubted, LastPatch: l.LastPatch}
}

// Untroubled reports whether a loop between two passes keeps nothing but LastPatch.
func (l *Loop) Untroubled() bool { return l.Refusals == nil && l.doubted == Key{} }
