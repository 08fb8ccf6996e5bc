package simulation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/record"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

// process is one life of a syncer, with its informers.
type process struct {
	*syncer.Syncer
	ctx   context.Context
	kill  context.CancelFunc
	tasks sync.WaitGroup

	upper, lower *link
	// stale is set if its informers began in the past.
	stale bool
	// started is when it did, and claimsSince the upper claims that have existed since.
	started     time.Time
	claimsSince map[types.UID]bool
	// calls are the requests that the driver has collected.
	calls []*call

	mu       sync.Mutex
	newCalls []*call
	events   [][2]string // Reason and message.
}

// link is a process's connection to one cluster.
type link struct {
	cluster         *cluster
	factory         informers.SharedInformerFactory
	claims, volumes stream
	// An informer's first list may come from any API server. These are its answers, unless they are nil.
	oldClaims  *corev1.PersistentVolumeClaimList
	oldVolumes *corev1.PersistentVolumeList
	// downUntil is the step at which an outage ends.
	downUntil int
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

// start runs a site's syncer against an upper cluster, which need not be the right one.
func (s *sim) start(site *site, upper *cluster) {
	s.logf("%s starts", site.owner)
	p := &process{upper: &link{cluster: upper}, lower: &link{cluster: site.lower}}
	p.started, p.claimsSince = time.Now(), map[types.UID]bool{}
	for _, claim := range upper.Claims() {
		p.claimsSince[claim.UID] = true
	}
	for _, l := range []*link{p.upper, p.lower} {
		if c := l.cluster; c.oldClaims != nil && !s.calm && s.chance(0.7) {
			s.count("start from a stale list")
			s.logf("%s lists %s as it was at v%s", site.owner, c.name, c.oldClaims.ResourceVersion)
			l.oldClaims, l.oldVolumes, p.stale = c.oldClaims, c.oldVolumes, true
			l.claims.heldUntil, l.volumes.heldUntil = s.later(), s.later()
		}
	}
	p.ctx, p.kill = context.WithCancel(s.ctx)
	options := site.options
	options.Recorder = recorder{process: p}
	var err error
	if p.Syncer, err = syncer.New(p.connect(site.owner, p.upper), p.connect(site.owner, p.lower), options); err != nil {
		s.must(err)
		return
	}
	p.upper.factory.StartWithContext(p.ctx)
	p.lower.factory.StartWithContext(p.ctx)
	p.tasks.Go(func() { _ = p.Run(p.ctx) }) // It fails only if it is called twice.
	site.process = p
	site.starts++
}

// stop is a crash: no request that is waiting runs, and no answer that is waiting arrives.
func (s *sim) stop(site *site) {
	if p := site.process; p != nil {
		s.logf("%s stops", site.owner)
		p.kill()
		p.tasks.Wait()
		p.upper.factory.Shutdown()
		p.lower.factory.Shutdown()
		site.process = nil
		s.forgetAnswers(site)
	}
}

func (p *process) connect(owner string, l *link) syncer.Cluster {
	client := l.cluster.Client(owner)
	client.Intercept(func(ctx context.Context, req fakecluster.Request, run func() error) error {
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
		}
	})
	l.factory = informers.NewSharedInformerFactory(streamingClient{client, l}, 2*time.Minute)
	return syncer.Cluster{Client: client, Informers: l.factory}
}

// collect takes in what a process has done since the last step, in an order that does not depend on its goroutines.
func (s *sim) collect(site *site) {
	p := site.process
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	site.requests += len(p.newCalls)
	p.calls = slices.DeleteFunc(append(p.calls, p.newCalls...), func(c *call) bool { return c.ctx.Err() != nil })
	slices.SortStableFunc(p.calls, func(a, b *call) int { return cmp.Compare(a.text, b.text) })
	slices.SortFunc(p.events, func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
	for _, event := range p.events {
		s.logf("%s says %s: %s", site.owner, event[0], event[1])
		s.count("event " + event[0])
	}
	p.newCalls, p.events = nil, nil
}

// dueAt returns what could happen next to a site's syncer.
func (s *sim) dueAt(site *site) (due []func()) {
	p := site.process
	if s.reached(site.restartAt) && (p == nil || s.astray(site)) {
		return []func(){func() { s.stop(site); s.start(site, s.upper) }}
	} else if p == nil {
		return nil
	}
	for _, c := range p.calls {
		listTooEarly := c.Verb == "list" && (!s.reached(c.link.downUntil) || time.Now().Before(c.link.stream(c.Resource).listAt))
		if s.reached(c.heldUntil) && !listTooEarly {
			due = append(due, func() { s.serve(site, c) })
		}
	}
	for _, l := range []*link{p.upper, p.lower} {
		for _, st := range []*stream{&l.claims, &l.volumes} {
			if s.reached(max(l.downUntil, st.heldUntil)) && st.hasEvent() {
				due = append(due, func() { s.deliver(site, l, st) })
			}
		}
	}
	return due
}

// astray reports whether a site's syncer runs against the wrong upper cluster.
func (s *sim) astray(site *site) bool {
	return site.process != nil && site.process.upper.cluster != s.upper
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
