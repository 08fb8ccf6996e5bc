package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/gather"
	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// workerNames are the upper contents. Each has a worker of its own, in one process.
var workerNames = [...]string{"snapcontent-uid-0-1", secondName}

// worker is the reconcile of one upper content.
type worker struct {
	loop *loop.Loop
	// sent is a write that is on its way, and overtaken is set if its object has been written since it was sent.
	sent      *outcome
	overtaken bool
	// window has each condition that has held at some time since the pass began, or last wrote. It is zero between passes.
	window conditions
}

// outcome is what the real loop gives next.
type outcome struct {
	loop.Request
	loop *loop.Loop
	// after has the loop as each answer leaves it.
	after map[answer]*loop.Loop
}

// answer is the version that a server has sent, if any, and what has become of a write.
type answer struct {
	version          uint16
	failed, doubtful bool
}

// sight is all that an outcome depends on.
type sight struct {
	looker
	objects objects
}

type looker struct {
	name  string
	loop  *loop.Loop
	hours uint8
	// watched is the version of the content itself that the watch has shown.
	watched uint16
}

// slotSet has a bit for each slot.
type slotSet uint16

// memo has results by the cached objects that were read for them, since most moves change none of those.
type memo[T any] struct {
	// slots is how many there were. A new one may have been looked for before, so it empties the memo.
	slots   int
	read    map[looker][]slotSet
	results map[partialSight]T
}

type partialSight struct {
	sight
	read slotSet
}

func (s sight) only(read slotSet) partialSight {
	for slot := range s.objects {
		if read&(1<<slot) == 0 {
			s.objects[slot] = 0
		}
	}
	return partialSight{s, read}
}

func (all *memo[T]) get(m *model, seen sight, work func(loop.Cache) T) T {
	if all.slots != len(m.slots) {
		*all = memo[T]{len(m.slots), map[looker][]slotSet{}, map[partialSight]T{}}
	}
	for _, read := range all.read[seen.looker] {
		if result, found := all.results[seen.only(read)]; found {
			return result
		}
	}
	v := &view{model: m, objects: seen.objects}
	result := work(v)
	if all.results[seen.only(v.read)] = result; !slices.Contains(all.read[seen.looker], v.read) {
		all.read[seen.looker] = append(all.read[seen.looker], v.read)
	}
	return result
}

func newGatherer() *gatherer {
	g := &gatherer{
		Settings: &plan.Settings{
			Owner: "edge", SnapshotClasses: map[string]string{"up": "down"},
			ServeNamespace: func(string) bool { return true }, MapNamespace: func(name string) string { return name },
		},
		records: record.NewReader(), upperID: func() types.UID { return "upper" }, lowerID: func() types.UID { return "lower" },
	}
	g.unavailable.Store(new(error))
	return g
}

// servedClaim returns the objects of the PVC that the snapshot is taken of. They never change.
func servedClaim() map[loop.Key]loop.Object {
	named := func(namespace, name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name}
	}
	upper, lower := &pvc{ObjectMeta: named("ns", "db")}, &pvc{ObjectMeta: named("ns", "db")}
	volume, disk := &pv{ObjectMeta: named("", "pvc-1")}, &pv{ObjectMeta: named("", "lv")}
	upper.Spec.VolumeName, lower.Spec.VolumeName = volume.Name, disk.Name
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "ns", Name: "db"}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: upperSide.driver, VolumeHandle: upperSide.volumeHandle}
	disk.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: lowerSide.driver, VolumeHandle: lowerSide.volumeHandle}
	record.UpperVolume{LowerClaim: record.IDOf(lower), LowerVolume: record.DiskOf(disk)}.Mark(&volume.ObjectMeta, "edge")
	record.LowerClaim{}.Mark(&lower.ObjectMeta, "edge")
	lower.Annotations[record.AnnUpperVolume] = volume.Name
	all := map[loop.Key]loop.Object{}
	for kind, obj := range map[plan.Objects]loop.Object{
		plan.TheUpperClaim: upper, plan.TheLowerClaim: lower, plan.TheUpperVolume: volume, plan.TheLowerVolume: disk,
		plan.TheLowerNamespace: record.NewNamespace("ns", "edge"),
	} {
		all[keyOf(kind, obj)] = obj
	}
	return all
}

// view is a loop.Cache of some versions.
type view struct {
	*model
	objects objects
	read    slotSet
}

func (v *view) Find(key loop.Key) []loop.Object {
	for slot, other := range v.slots {
		if other == key || key.Topic != "" && other.Kind == key.Kind {
			v.read |= 1 << slot
		}
	}
	if key.Topic == "" {
		if obj := cmp.Or(v.fixed[key], lookUp[loop.Object](&v.store, &v.objects, key.Kind, key.Name)); obj != nil {
			return []loop.Object{obj}
		}
		return nil
	}
	return slices.DeleteFunc(allOf[loop.Object](&v.store, &v.objects, key.Kind), func(obj loop.Object) bool {
		switch key.Kind {
		case plan.TheUpperContent:
			return key.Topic != loop.All && !slices.Contains(upperTopics(obj.(*content)), key.Topic)
		case plan.TheLowerContent:
			return !slices.Contains(lowerTopics(obj.(*content)), key.Topic)
		}
		return key.Topic != loop.All && !slices.Contains(gather.ClaimTopics(obj.(*pvc)), key.Topic)
	})
}

func (v *view) Observed(key loop.Key) loop.Object { return cmp.Or(v.Find(key)...) }

// loopLike returns one pointer for equal loops. Their answers print as addresses, and equal versions have one.
func (m *model) loopLike(l loop.Loop) *loop.Loop {
	text := fmt.Sprint(l)
	if m.loops[text] == nil {
		m.loops[text] = &l
	}
	return m.loops[text]
}

// decide runs the real loop, gathering and plan on what the caches show.
func (m *model) decide(s *state, i int) *outcome {
	seen := sight{looker{workerNames[i], s.workers[i].loop, s.at.hours, s.watched[i]}, m.cached(s)}
	slot, known := m.slotOf[loop.Key{Kind: plan.TheUpperContent, Name: cluster.Named(seen.name)}]
	if known && s.stalled&plan.TheUpperContent == 0 {
		seen.watched = seen.objects[slot]
	}
	return m.outcomes.get(m, seen, func(c loop.Cache) *outcome { return m.runLoop(seen.looker, c, s.at.now()) })
}

func (m *model) runLoop(of looker, c loop.Cache, now time.Time) *outcome {
	l, p := *of.loop, &pass{name: of.name}
	m.plans++
	m.onWatch, _ = m.versions[of.watched].(*content)
	r := l.Next(c, now, func(r *loop.Reader) plan.Decision {
		if p.w = m.gather(r, p.name); p.w == nil {
			return plan.Resting(plan.NotOurs)
		}
		if m.mislead != nil {
			m.mislead(p.w)
		}
		return next(p.w)
	})
	if r.Asked = nil; r.Rests() && !p.WorthRemembering() {
		l = loop.Loop{}
	} else if r.Rests() {
		l.End(r.Decision)
	}
	o := &outcome{Request: r, loop: m.loopLike(l)}
	if r.Rests() {
		return o
	}
	return m.requestLike(o)
}

// requestLike returns one pointer for equal requests, so that states do not differ in what the syncer saw before it sent one.
func (m *model) requestLike(o *outcome) *outcome {
	text := fmt.Sprintf("%p %v %t", o.loop, o.Key, o.Read)
	if !o.Read {
		text += fmt.Sprint(uint8(o.Step), " ", m.number(o.Object), o.Patch)
	}
	if m.requests[text] == nil {
		m.requests[text], o.after = o, map[answer]*loop.Loop{}
	}
	return m.requests[text]
}

// answered does with an answer what driver.Table does.
func (m *model) answered(o *outcome, a answer) *loop.Loop {
	if o.after[a] == nil {
		switch l := *o.loop; {
		case o.Read:
			l.Read(o.Key, slices.DeleteFunc([]loop.Object{m.versions[a.version]}, func(obj loop.Object) bool { return obj == nil }))
			o.after[a] = m.loopLike(l)
		case !a.failed:
			l.Wrote(o.Request, m.versions[a.version])
			o.after[a] = m.loopLike(l)
		default:
			if a.doubtful {
				l.Doubt(o.Request)
			}
			l.End(o.Decision)
			o.after[a] = m.loopLike(l)
		}
	}
	return o.after[a]
}

func (m *model) workerMoves(s *state, i int) {
	if s.workers[i].sent != nil {
		m.answerWrite(s, i)
		return
	}
	o, to := m.decide(s, i), *s
	w := &to.workers[i]
	switch w.window |= windowOpen | s.at.met; {
	case o.Rests():
		if *w = (worker{loop: o.loop}); to != *s {
			m.visit(move{forced, workerLabels[i] + " rests"}, &to)
		} else if o.Recheck > time.Minute { // A shorter wait is for a watch.
			later := s.at.servers
			later.hours++
			m.commit(move{forced, "an hour passes"}, to, m.sceneOf(later))
		}
	case o.Read:
		w.loop = m.answered(o, answer{version: m.readLive(&to, o.Key)})
		m.visit(move{forced, m.label(i, "reads", o)}, &to)
	default:
		w.loop, w.sent = o.loop, o
		m.visit(move{forced, m.label(i, "decides to", o)}, &to)
	}
}

// readLive returns a version, and puts it in the cache. A list has one PVC at most, since the source's own names no snapshot.
func (m *model) readLive(s *state, key loop.Key) uint16 {
	listing := key.Topic == loop.All
	if listing {
		key = keyOf(key.Kind, restoreOf(""))
	}
	slot, known := m.slotOf[key]
	switch {
	case !known:
		return 0
	case m.readsCache&key.Kind != 0:
		return m.cached(s)[slot]
	case s.stalled&key.Kind != 0 && !listing:
		s.shown[slot] = s.at.objects[slot]
	}
	return s.at.objects[slot]
}

// apply returns nil if a write fails its preconditions.
func (m *model) apply(at *scene, w worker) *scene {
	o := w.sent
	present, verb := m.versions[at.objects[m.slot(o.Key)]], o.Step.Rule().Verb
	if verb == record.Create && present != nil || verb != record.Create && (w.overtaken || present != o.Object) {
		return nil
	}
	key := application{at, o}
	if m.applied[key] == nil {
		switch verb {
		case record.Create:
			m.applied[key] = m.sceneOf(m.create(at.servers, o.Kind, o.Object))
		case record.Delete:
			m.applied[key] = m.sceneOf(m.remove(at.servers, o.Kind, o.Object))
		default:
			m.applied[key] = m.sceneOf(m.patch(at.servers, o.Kind, o.Object, o.Patch))
		}
	}
	return m.applied[key]
}

type application struct {
	at      *scene
	request *outcome
}

func (m *model) answerWrite(s *state, i int) {
	w, to := s.workers[i], *s
	o, slot := w.sent, m.slot(w.sent.Key)
	if at := m.apply(s.at, w); at != nil {
		a := answer{version: at.objects[slot]}
		if o.Step.Rule().Verb == record.Delete {
			a.version = 0
		}
		to.workers[i] = worker{loop: m.answered(o, a), window: windowOpen}
		m.auditWrite(&to, w, at)
		if m.advance(&to, at); to.stalled&o.Kind != 0 {
			to.shown[slot] = at.objects[slot]
		}
		m.visit(move{forced, m.label(i, "succeeds to", o)}, &to)
	} else {
		// Only a first conflict is not followed by a live read.
		to.workers[i] = worker{loop: m.answered(o, answer{failed: true, doubtful: true})}
		if m.visit(move{forced, m.label(i, "fails to", o)}, &to); o.Step.Rule().Verb != record.Create {
			to.workers[i] = worker{loop: m.answered(o, answer{failed: true})}
			m.visit(move{forced, m.label(i, "meets a first conflict as it tries to", o)}, &to)
		}
	}
	if s.late.sent != nil || w.overtaken {
		return
	}
	late := worker{sent: o, window: w.window}
	if s.left[lostAnswer] > 0 {
		to = s.spend(lostAnswer)
		to.late, to.workers[i] = late, worker{loop: m.answered(o, answer{failed: true, doubtful: true})}
		m.visit(move{lostAnswer, m.label(i, "gets no answer to", o)}, &to)
	}
	if s.left[crash] > 0 {
		to = m.crashed(s)
		to.late = late
		m.visit(move{crash, m.label(i, "crashes as it tries to", o)}, &to)
	}
}

func (m *model) crashed(s *state) state {
	to, idle := s.spend(crash), worker{loop: m.newLoop}
	m.show(&to, to.stalled, &objects{})
	to.workers, to.stalled = [...]worker{idle, idle}, 0
	return to
}

// source asks the real code whether a PVC can be restored from an upper snapshot.
func (m *model) source(s *state, snapshot string) plan.Source {
	seen := sight{looker{name: snapshot, hours: s.at.hours}, m.cached(s)}
	return m.sources.get(m, seen, func(c loop.Cache) plan.Source { return m.Source(loop.Look(c, s.at.now()), restoreOf(snapshot)) })
}

func (m *model) syncerMoves(s *state) {
	for i := range s.workers {
		m.workerMoves(s, i)
	}
	if claim := s.at.restore(upperSide); unfilled(claim) && s.at.restore(lowerSide) == nil {
		if from := m.source(s, claim.Spec.DataSource.Name); from.Why == "" {
			m.commit(move{forced, "the syncer creates the lower PVC"}, *s,
				m.sceneOf(m.create(s.at.servers, plan.TheLowerClaim, restoreOf(from.Lower.Name))))
		}
	}
	if s.left[crash] > 0 {
		to := m.crashed(s)
		m.visit(move{crash, "the syncer crashes"}, &to)
	}
	if s.late.sent != nil {
		if at := m.apply(s.at, s.late); at != nil {
			to := *s
			to.late = worker{}
			m.auditWrite(&to, s.late, at)
			m.commit(move{lostAnswer, "the unanswered request arrives"}, to, at)
		}
	}
}

var workerLabels = [...]string{"the first content's worker", "the second content's worker"}

// label describes a worker's move. That is slow, so it is done only for a counterexample.
func (m *model) label(i int, verb string, o *outcome) string {
	switch {
	case !m.tracing:
		return ""
	case o.Read:
		return fmt.Sprintf("%s %s %s %s", workerLabels[i], verb, kindNames[o.Kind], o.Name)
	}
	return fmt.Sprintf("%s %s %s (%s)", workerLabels[i], verb, o.Step, o.Name.Name)
}
