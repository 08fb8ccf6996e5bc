package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/record"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

// replica is a place where a site's syncer runs.
type replica struct {
	name string
	site *site
	// process is nil while the syncer is down. It is replaced at restartAt if it is down, astray or outdated.
	process   *process
	restartAt int
	requests  int
}

// process is one life of a syncer, with its informers.
type process struct {
	*syncer.Syncer
	*replica
	ctx   context.Context
	kill  context.CancelFunc
	tasks sync.WaitGroup

	upper, lower *link
	// stale is set if its informers began in the past.
	stale bool
	// outdated is set once one of its clusters has gone back to a snapshot, which its informers cannot follow.
	outdated bool
	started  time.Time
	// shown is its part of the ledger, by upper volume.
	shown map[string]shown
	// migration gets the outcome of the call of Adopt, Retire or Reinstate that is under way, if there is one.
	migration chan error
	// calls are the requests that the driver has collected.
	calls []*call

	mu       sync.Mutex
	newCalls []*call
	events   [][2]string // Reason and message.
	// verdict is set once Run has asked for a fresh start.
	verdict error
}

// link is a process's connection to one cluster.
type link struct {
	cluster             *cluster
	factory             informers.SharedInformerFactory
	claims, volumes     stream
	snapshots, contents stream
	// An informer's first list may come from any API server. These are its answers, unless they are nil.
	oldClaims  *corev1.PersistentVolumeClaimList
	oldVolumes *corev1.PersistentVolumeList
	// downUntil is the step at which an outage ends.
	downUntil int
	// down shows the outage to the probes of capacity, which do not wait for the driver.
	down atomic.Bool
}

// call is a request that waits for the driver, first to be run and then to be answered.
type call struct {
	fakecluster.Request
	link   *link
	text   string
	ctx    context.Context
	run    func() error
	answer chan error

	ran       bool
	result    error
	heldUntil int
}

// start runs a syncer against an upper cluster, which need not be the right one.
func (s *sim) start(r *replica, upper *cluster) {
	s.logf("%s starts", r.name)
	site := r.site
	p := &process{
		replica: r, upper: &link{cluster: upper}, lower: &link{cluster: site.lower}, started: time.Now(),
		shown: map[string]shown{},
	}
	for _, l := range []*link{p.upper, p.lower} {
		if c := l.cluster; c.oldClaims != nil && !s.calm && s.chance(0.7) {
			s.count("start from a stale list")
			s.logf("%s lists %s as it was at v%s", r.name, c.name, c.oldClaims.ResourceVersion)
			l.oldClaims, l.oldVolumes, p.stale = c.oldClaims, c.oldVolumes, true
			l.claims.heldUntil, l.volumes.heldUntil = s.later(), s.later()
		}
	}
	p.ctx, p.kill = context.WithCancel(s.ctx)
	options := site.options
	options.Recorder = recorder{process: p}
	var err error
	if p.Syncer, err = syncer.New(p.connect(p.upper), p.connect(p.lower), options); err != nil {
		s.must(err)
		return
	}
	if r.process = p; site.retiring {
		s.retire(p)
		return
	}
	p.upper.factory.StartWithContext(p.ctx)
	p.lower.factory.StartWithContext(p.ctx)
	p.tasks.Go(func() { p.ended(p.Run(p.ctx)) })
}

// ended takes the result of Run, which otherwise fails only if Retire comes first.
func (p *process) ended(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if errors.Is(err, syncer.ErrStartAfresh) {
		p.verdict = err
	}
}

// stop is a crash: no request that is waiting runs, and no answer that is waiting arrives.
func (s *sim) stop(r *replica) {
	if p := r.process; p != nil {
		s.logf("%s stops", r.name)
		p.kill()
		p.tasks.Wait()
		p.upper.factory.Shutdown()
		p.lower.factory.Shutdown()
		r.process = nil
	}
}

func (p *process) connect(l *link) syncer.Cluster {
	client := l.cluster.Client(p.name)
	client.Intercept(func(ctx context.Context, req fakecluster.Request, run func() error) error {
		if req.Resource == fakecluster.Namespaces && req.ListOptions.FieldSelector != "" && l.down.Load() {
			return errUnreachable
		}
		if req.Verb == "watch" || req.Verb == "list" && l.stream(req.Resource) == nil {
			return run()
		}
		c := &call{Request: req, link: l, ctx: ctx, run: run, answer: make(chan error, 1)}
		c.text = fmt.Sprintf("%s %s %s %s/%s", req.Verb, l.cluster.name, req.Resource, req.Namespace, req.Name)
		p.mu.Lock()
		p.newCalls = append(p.newCalls, c)
		p.mu.Unlock()
		select {
		case err := <-c.answer:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-p.ctx.Done(): // A request for capacity does not come with its context.
			return p.ctx.Err()
		}
	})
	l.factory = informers.NewSharedInformerFactory(streamingClient{client, l}, 2*time.Minute)
	leases := fakecluster.New(fakecluster.Options{}).Client(p.name).CoordinationV1()
	return syncer.Cluster{Client: ownLeases{client, leases}, Informers: l.factory, Dynamic: streamingDynamic{client, l}}
}

// ownLeases gives a process Leases that no other sees. So none is ever quarantined, and the promises have to hold after a
// restore without that hour in which nothing is destroyed.
type ownLeases struct {
	*fakecluster.Client
	leases coordinationv1.CoordinationV1Interface
}

func (c ownLeases) CoordinationV1() coordinationv1.CoordinationV1Interface { return c.leases }

// collect takes in what a process has done since the last step, in an order that does not depend on its goroutines.
func (s *sim) collect(r *replica) {
	p := r.process
	if p == nil {
		return
	}
	defer s.collectMigration(p)
	p.lower.down.Store(s.has(placement) && !s.reached(p.lower.downUntil))
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.verdict != nil && !p.outdated {
		s.failf("%s gives up, though no cluster was restored: %v", r.name, p.verdict)
	} else if p.verdict != nil {
		s.count("restore noticed")
	}
	r.requests += len(p.newCalls)
	s.wrote = s.wrote || slices.ContainsFunc(p.newCalls, func(c *call) bool { return c.Verb != "get" && c.Verb != "list" })
	p.calls = slices.DeleteFunc(append(p.calls, p.newCalls...), func(c *call) bool { return c.ctx.Err() != nil })
	slices.SortStableFunc(p.calls, func(a, b *call) int { return cmp.Compare(a.text, b.text) })
	slices.SortFunc(p.events, func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
	for _, event := range p.events {
		s.logf("%s says %s: %s", r.name, event[0], event[1])
		s.count("event " + event[0])
	}
	p.newCalls, p.events = nil, nil
}

// dueAt returns what could happen next to a replica.
func (s *sim) dueAt(r *replica) (due []func()) {
	p := r.process
	mayRun := !r.site.retiring || !r.site.retired && r == r.site.replicas[0]
	if mayRun && s.reached(r.restartAt) && (p == nil || p.astray() || p.outdated) {
		return []func(){func() { s.stop(r); s.start(r, r.site.upper) }}
	} else if p == nil {
		return nil
	}
	for _, c := range p.calls {
		listTooEarly := c.Verb == "list" && (!s.reached(c.link.downUntil) || time.Now().Before(c.link.stream(c.Resource).listAt))
		if s.reached(c.heldUntil) && !listTooEarly {
			due = append(due, func() { s.serve(p, c) })
		}
	}
	for _, l := range []*link{p.upper, p.lower} {
		for _, st := range []*stream{&l.claims, &l.volumes, &l.snapshots, &l.contents} {
			if s.reached(max(l.downUntil, st.heldUntil)) && st.hasEvent() {
				due = append(due, func() { s.deliver(p, l, st) })
			}
		}
	}
	return due
}

// astray reports whether a syncer runs against the wrong upper cluster.
func (p *process) astray() bool { return p.upper.cluster != p.site.upper }

// serving reports whether a host would pass pods to the process.
func (p *process) serving() bool { return p != nil && !p.astray() && !p.site.retiring }

func (s *sim) onProcess(f func(*process)) func() {
	return func() {
		if p := oneOf(s, s.replicas...).process; p != nil {
			f(p)
		}
	}
}

func (p *process) answer(c *call, err error) {
	p.calls = slices.DeleteFunc(p.calls, func(other *call) bool { return other == c })
	c.answer <- err
}

// recorder passes Events to the driver. The syncer calls no other method.
type recorder struct {
	record.EventRecorder
	process *process
}

func (r recorder) Event(_ runtime.Object, _, reason, message string) {
	r.process.mu.Lock()
	defer r.process.mu.Unlock()
	r.process.events = append(r.process.events, [2]string{reason, message})
}
