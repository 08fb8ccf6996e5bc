package simulation

import (
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tandem/tandem/internal/fakecluster"
)

var (
	errUnreachable = errors.New("connection refused")
	errAnswerLost  = errors.New("connection reset")

	// rejections are answers to a request that did not run.
	rejections = map[string]error{
		"conflict":     apierrors.NewConflict(schema.GroupResource{}, "", errors.New("injected")),
		"throttled":    apierrors.NewTooManyRequests("injected", 1),
		"server error": apierrors.NewInternalError(errors.New("injected")),
	}
)

// serve takes a request one stage further.
func (s *sim) serve(p *process, c *call) {
	if c.ran {
		s.logf("  %s gets the answer to %s", p.name, c.text)
		p.answer(c, c.result)
		return
	}
	fault := ""
	switch {
	case c.Verb == "list" || s.calm:
	case !s.reached(c.link.downUntil):
		s.logf("%s: %s: %v", p.name, c.text, errUnreachable)
		p.answer(c, errUnreachable)
		return
	case !s.chance(s.faultRate):
	case c.IsWrite():
		fault = oneOf(s, "crash after a write", "answer lost", "answer lost", "answer lost", "answer late", "answer late",
			"request late", "request late", "conflict", "throttled", "server error")
	default:
		fault = oneOf(s, "answer late", "request late", "throttled", "server error")
	}
	if fault != "" {
		s.count(fault)
		s.logf("%s: %s: %s", p.name, c.text, fault)
	}
	if err := rejections[fault]; err != nil {
		p.answer(c, err)
		return
	} else if fault == "request late" {
		c.heldUntil = s.later()
		return
	}

	if !s.calm && c.IsWrite() && s.chance(s.raceRate) {
		s.getAhead(p, c)
	}
	s.acting = p
	c.ran, c.result = true, c.run()
	s.acting = nil
	if !c.IsWrite() || c.result != nil {
		s.logf("%s: %s: %v", p.name, c.text, c.result)
	}
	if c.Verb == "get" {
		s.answered(p, c)
	}
	switch {
	case fault == "crash after a write":
		s.crash(p.replica)
	case fault == "answer lost":
		p.answer(c, oneOf(s, errAnswerLost, rejections["server error"]))
	case fault == "answer late":
		c.heldUntil = s.later()
	case s.chance(0.8):
		p.answer(c, c.result) // Otherwise a write's event may overtake its answer.
	}
}

// getAhead changes the object of a write just before the write arrives, which chance alone would seldom do.
func (s *sim) getAhead(p *process, c *call) {
	in := c.link.cluster
	switch claim, volume, top := in.Claim(c.Namespace, c.Name), in.Volume(c.Name), slices.Contains(s.tops, in); {
	case c.Resource == fakecluster.Volumes && volume != nil && (top || s.mayFlipBelow(in, volume)):
		s.flipPolicy(in, volume)
	case c.Resource == fakecluster.Contents && top && in.Content(c.Name) != nil:
		s.flipContent(in, in.Content(c.Name))
	case c.Resource != fakecluster.Claims:
	case top && claim != nil && s.placeable(in, claim):
		s.place(in, claim)
	case top || p.astray():
	case claim != nil && s.lowerClaims[claim.UID] != nil && s.chance(0.3):
		s.replaceLowerClaim(in, claim)
	default:
		s.hurry(in)
	}
}

// hurry lets a cluster's controllers do all their work at once.
func (s *sim) hurry(c *cluster) {
	c.Settle()
}

func (s *sim) crash(r *replica) {
	s.stop(r)
	r.restartAt = s.later()
}

func (s *sim) faults() []action {
	// at picks a running syncer and one of its links.
	at := func(f func(*process, *link)) func() {
		return s.onProcess(func(p *process) { f(p, oneOf(s, p.upper, p.lower)) })
	}
	resources := []string{fakecluster.Claims, fakecluster.Volumes}
	if s.has(volumeSnapshots) {
		resources = append(resources, fakecluster.Snapshots, fakecluster.Contents, fakecluster.Contents)
	}
	resource := func() string { return oneOf(s, resources...) }
	return []action{
		{1, at(func(p *process, _ *link) { s.count("crash"); s.crash(p.replica) })},
		{1, at(func(p *process, _ *link) { s.startAstray(p.replica) })},
		{16, at(func(p *process, l *link) {
			resource, until := resource(), s.later()
			s.count("lag")
			s.logf("%s's watch of %s %s lags until step %d", p.name, l.cluster.name, resource, until)
			l.stream(resource).heldUntil = until
		})},
		{3, at(func(p *process, l *link) {
			if resource := resource(); l.stream(resource).expire() {
				s.count("relist")
				s.logf("%s's watch of %s %s expires", p.name, l.cluster.name, resource)
			}
		})},
		{2, at(func(p *process, l *link) {
			l.downUntil = s.later()
			s.count("outage")
			s.logf("%s cannot reach %s until step %d", p.name, l.cluster.name, l.downUntil)
		})},
		{2, func() { s.fallBehind(oneOf(s, s.tops[0], oneOf(s, s.clusters...))) }},
		{4, func() {
			c := oneOf(s, s.clusters...)
			c.stalledUntil = s.later()
			s.logf("the controllers of %s stall until step %d", c.name, c.stalledUntil)
		}},
	}
}

// fallBehind has one of a cluster's API servers stop at the present state.
func (s *sim) fallBehind(c *cluster) {
	var claimsErr, volumesErr error
	c.oldClaims, claimsErr = c.api.PersistentVolumeClaims("").List(s.ctx, metav1.ListOptions{})
	c.oldVolumes, volumesErr = c.api.PersistentVolumes().List(s.ctx, metav1.ListOptions{})
	s.must(errors.Join(claimsErr, volumesErr))
}

// startAstray starts a syncer against an empty upper cluster, and keeps it there for longer than an orphan's grace.
// A wiped cluster has the right one's identity, so with orphan deletion only the brake stands in the way.
func (s *sim) startAstray(r *replica) {
	site := r.site
	if site.retiring || !s.chance(0.5) {
		return
	}
	name, what := "elsewhere", "start against an empty cluster"
	if site.options.MaxOrphanShare < 1 && len(site.replicas) == 1 && s.chance(0.5) {
		name, what = site.upper.name, "start against a wiped cluster"
	}
	s.crash(r)
	if s.chance(0.3) {
		// Claims that are on their way out must not make the rest look like a small share.
		for _, claim := range site.lower.Claims() {
			if alive(claim) && s.chance(0.5) {
				s.deleteClaim(site.lower, claim)
			}
		}
	}
	s.count(what)
	s.logf("%s: %s", r.name, what)
	s.start(r, s.newCluster(name))
	for range 2 {
		for s.endStep(); r.process != nil && s.failure == ""; s.endStep() {
			r.restartAt = s.step + 1
			due := s.dueAt(r)
			if len(due) == 0 {
				break
			}
			oneOf(s, due...)()
		}
		if r.process != nil && r.process.Stats().OrphanDeletionStopped {
			s.count("orphan deletion stopped")
		}
		s.sleep(orphanGrace + time.Second)
	}
	r.restartAt = s.later()
}
