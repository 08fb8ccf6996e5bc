package simulation

import (
	"context"
	"math/rand/v2"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
)

type (
	pvc = corev1.PersistentVolumeClaim
	pv  = corev1.PersistentVolume
)

// maxDrain is far more steps than any backlog needs.
const maxDrain = 5000

// sim is one seed's run. Its fields belong to the driver's goroutine, on which every write to a cluster is made.
type sim struct {
	ctx  context.Context
	seed int
	rand *rand.Rand

	themes   []theme
	clusters []*cluster
	tops     []*cluster // The clusters that users work in.
	sites    []*site
	replicas []*replica
	pods     []*pod
	// backups are of upper objects, and wiped is the lower ones that have yet to be restored.
	backups, wiped []*backup
	// acting is the process whose request a cluster is running.
	acting *process
	ledger

	// calm is set once users and faults have stopped.
	calm bool
	// wrote is set if a syncer has sent a write since the last sleep of a minute or more.
	wrote bool
	// Each seed has its own mix: a fault that is always there hides those that need a quiet spell.
	actions   []action
	pace      float64 // The share of steps in which an action is taken.
	faultRate float64 // The share of requests that go wrong.
	raceRate  float64 // The share of writes that somebody gets ahead of.

	step     int
	steps    []func() string
	happened map[string]int
	failure  string
	// without is the excuse that this run does not accept, if any.
	without excuse
}

// action is something that a user, a stranger or bad luck does. It does nothing if it has no object.
type action struct {
	weight int
	do     func()
}

func newSim(ctx context.Context, seed int) *sim {
	s := &sim{
		ctx: klog.NewContext(ctx, klog.Logger{}), seed: seed, rand: rand.New(rand.NewPCG(uint64(seed), 0)),
		ledger: newLedger(), happened: map[string]int{},
	}
	s.pace, s.faultRate, s.raceRate = oneOf(s, 0.08, 0.15, 0.3), oneOf(s, 0, 0.1, 0.3), oneOf(s, 0, 0.1, 0.3)
	s.chooseThemes()
	s.actions = append(s.everydayActions(), s.themeActions()...)
	for _, a := range append(s.rareActions(), s.faults()...) {
		if a.weight *= oneOf(s, 0, 1, 1, 3); a.weight > 0 {
			s.actions = append(s.actions, a)
		}
	}
	s.build()
	return s
}

func (s *sim) run() {
	for _, r := range s.replicas {
		s.start(r, r.site.upper)
		defer s.stop(r)
	}
	s.drain()
	if s.has(volumeSnapshots) {
		s.prepareSnapshots()
	}
	for end := s.step + oneOf(s, 300, 500, 1200); s.step < end && s.failure == ""; {
		if s.chance(s.pace) || !s.advance() {
			s.act()
		}
	}
	s.converge()
}

func (s *sim) act() {
	total := 0
	for _, a := range s.actions {
		total += a.weight
	}
	n := s.rand.IntN(total)
	for _, a := range s.actions {
		if n -= a.weight; n < 0 {
			a.do()
			break
		}
	}
	s.endStep()
}

// advance lets one thing happen that is waiting to, and reports whether there was one.
func (s *sim) advance() bool {
	var due []func()
	for _, c := range s.clusters {
		if c.busy && s.reached(c.stalledUntil) {
			due = append(due, func() { c.busy = c.Step() || s.schedule(c) })
		}
	}
	for _, r := range s.replicas {
		due = append(due, s.dueAt(r)...)
	}
	if len(due) == 0 {
		return false
	}
	oneOf(s, due...)()
	s.endStep()
	return true
}

func (s *sim) endStep() {
	// A real provisioner that has destroyed a disk deletes its volume, even if the policy has changed meanwhile.
	for _, d := range s.justDestroyed {
		if volume := d.present(); volume != nil {
			s.deleteVolume(d.in, volume)
		}
	}
	s.justDestroyed = nil
	synctest.Wait()
	for _, r := range s.replicas {
		s.collect(r)
	}
	if s.admitPods() {
		s.endStep()
	}
	s.step++
}

// drain advances until nothing can happen unless time passes.
func (s *sim) drain() {
	s.endStep()
	for end := s.step + maxDrain; s.failure == "" && s.advance(); {
		if s.step > end {
			s.failf("still busy after %d steps", maxDrain)
		}
	}
}

func (s *sim) sleep(d time.Duration) {
	s.logf("%s pass", d)
	s.wrote = s.wrote && d < time.Minute
	time.Sleep(d)
}

// reached reports whether something that was to last until a step is over.
func (s *sim) reached(step int) bool { return s.calm || s.step >= step }

// later returns a step in the near or the far future.
func (s *sim) later() int { return s.step + 1 + s.rand.IntN(oneOf(s, 20, 80, 300)) }

func (s *sim) chance(p float64) bool { return s.rand.Float64() < p }

func oneOf[T any](s *sim, choices ...T) T { return choices[s.rand.IntN(len(choices))] }

// withOne calls f with one of the objects that fit, if there is any.
func withOne[T any](s *sim, all []T, fits func(T) bool, f func(T)) {
	var fitting []T
	for _, obj := range all {
		if fits == nil || fits(obj) {
			fitting = append(fitting, obj)
		}
	}
	if len(fitting) > 0 {
		f(oneOf(s, fitting...))
	}
}

// must is for the requests of users and strangers, who see the present state and meet no faults.
func (s *sim) must(err error) {
	if err != nil {
		s.failf("the simulation's own request failed: %v", err)
	}
}
