package placeholder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

const (
	indexByClaim    = "claim"
	indexByUpperPod = "upper-pod"
)

// Config is what syncer.Options says of placeholders, and the calls that this package needs of the other parts.
type Config struct {
	Owner, Image string
	// Place may be nil.
	Place    func(context.Context, *pod) (Placement, error)
	Patience time.Duration
	Workers  int
	Clock    clock.WithTicker

	// Standing describes an upper claim from the caches, and Reconsider queues its volume.
	Standing   func(*pvc) plan.Standing
	Reconsider func(*pvc)
	// Refused hears of a claim that is handed back because its placeholder has failed.
	Refused func(*pvc)
	// RoomShownFor says for how long the scheduler would choose the same node again for a claim that is handed back.
	RoomShownFor func(*pvc) time.Duration
}

// Controller looks after the placeholders. Its unit of work is the name of an upper pod, which need not exist.
type Controller struct {
	Config
	upper, lower *cluster.Cluster
	// pods has the upper pods that wait for the scheduler.
	pods, placeholders *cluster.Private[*pod]
	inbox              engine.Inbox
	events             *engine.Events
	synced             atomic.Bool

	mu       sync.Mutex
	attempts map[string]attempt
}

// New starts nothing.
func New(upper, lower *cluster.Cluster, config Config) (_ *Controller, err error) {
	c := &Controller{Config: config, upper: upper, lower: lower, attempts: map[string]attempt{}}
	if c.pods, err = c.open(upper, metav1.ListOptions{FieldSelector: "spec.nodeName="}); err != nil {
		return nil, err
	}
	if c.placeholders, err = c.open(lower, c.ownPlaceholders()); err != nil {
		return nil, err
	}
	upperPodOf := func(p *pod) string { return p.Annotations[record.AnnUpperPod] }
	return c, errors.Join(
		c.placeholders.AddIndex(indexByUpperPod, func(p *pod) ([]string, error) { return []string{upperPodOf(p)}, nil }),
		c.placeholders.Watch(cluster.Handler[*pod]{Changed: func(p *pod, _ cluster.Change) { c.inbox.Add(upperPodOf(p)) }}),
		c.pods.Watch(cluster.Handler[*pod]{Changed: func(p *pod, _ cluster.Change) { c.inbox.Add(cache.MetaObjectToName(p).String()) }}),
	)
}

func (c *Controller) ownPlaceholders() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: record.LabelPlaceholder + "=" + c.Owner}
}

func (c *Controller) open(in *cluster.Cluster, only metav1.ListOptions) (*cluster.Private[*pod], error) {
	informer := coreinformers.NewFilteredPodInformer(in.Client, in.Namespace, 0, cache.Indexers{}, func(o *metav1.ListOptions) {
		o.LabelSelector, o.FieldSelector = only.LabelSelector, only.FieldSelector
	})
	kind, err := cluster.NewPrivate(in, informer, func(namespace string) cluster.Client[*pod] { return in.Client.CoreV1().Pods(namespace) })
	if err != nil {
		return nil, err
	}
	return kind, kind.AddIndex(indexByClaim, func(p *pod) (keys []string, _ error) {
		for _, name := range claimsOf(p) {
			keys = append(keys, cache.NewObjectName(p.Namespace, name).String())
		}
		return keys, nil
	})
}

// Run looks after the placeholders until ctx is done. Both clusters must have synced.
func (c *Controller) Run(ctx context.Context, events *engine.Events) {
	var all sync.WaitGroup
	defer all.Wait()
	c.events = events
	queue := c.inbox.Open(engine.QueueOptions{Name: "tandem_placeholder_" + c.Owner, Clock: c.Clock})
	all.Go(func() { c.pods.Run(ctx) })
	all.Go(func() { c.placeholders.Run(ctx) })
	report := events.NewReport()
	failed := func(side string) func(error) {
		return func(err error) {
			report.Set([]engine.Event{engine.Warning(record.DriverRef(), plan.ReasonCannotWatch,
				"%q cannot watch pods in the %s cluster, so claims that need a placeholder wait: %v: apply deploy/%[2]s-placeholder.yaml", c.Owner, side, err)})
		}
	}
	c.synced.Store(c.pods.AwaitSync(ctx, failed("upper")) && c.placeholders.AwaitSync(ctx, failed("lower")))
	report.Set(nil)
	queue.Run(ctx, c.Workers, c.reconcile, c.reconcile)
}

// GroupOf says whether a claim that has its lower claim may get its upper volume.
func (c *Controller) GroupOf(upper, lower *pvc) plan.Group {
	if s := c.Standing(upper); !s.Waits && !s.LowerWaits {
		return plan.Ungrouped
	}
	if !c.synced.Load() || slices.ContainsFunc(c.placeholders.ByIndex(indexByClaim, cache.MetaObjectToName(lower).String()), isPlaceholder) {
		return plan.Gathering
	}
	stage := plan.NoPod
	for _, p := range c.podsOf(upper) {
		if g := c.groupOf(p); g.has(upper) {
			stage = max(stage, g.stage())
		}
	}
	return stage
}

// ClaimChanged has the pods of a claim looked at again.
func (c *Controller) ClaimChanged(claim *pvc) {
	for _, p := range c.podsOf(claim) {
		c.inbox.Add(cache.MetaObjectToName(p).String())
	}
}

// HandedBack has the other new claims of a claim's pods follow it.
func (c *Controller) HandedBack(claim *pvc) {
	for _, p := range c.podsOf(claim) {
		c.update(cache.MetaObjectToName(p).String(), func(a *attempt) {
			a.goingBack = fmt.Sprintf("claim %s of pod %s cannot be served by %q", claim.Name, p.Name, c.Owner)
		})
	}
	c.ClaimChanged(claim)
}

func (c *Controller) podsOf(claim *pvc) []*pod {
	return c.pods.ByIndex(indexByClaim, cache.MetaObjectToName(claim).String())
}

// groupOf returns no claims for a pod that the scheduler will not place.
func (c *Controller) groupOf(p *pod) group {
	if p == nil || p.Spec.NodeName != "" || record.Terminating(p) || len(p.Spec.SchedulingGates) > 0 {
		return group{}
	}
	var claims []plan.Standing
	for _, name := range claimsOf(p) {
		if claim := c.upper.Claims.Get(cache.NewObjectName(p.Namespace, name)); claim != nil {
			claims = append(claims, c.Standing(claim))
		}
	}
	return newGroup(claims)
}

// Retire deletes the placeholders. It works without Run.
func (c *Controller) Retire(ctx context.Context) error {
	all, err := cluster.List[*pod](ctx, c.lower, c.ownPlaceholders(), c.lower.Client.CoreV1().Pods(c.lower.Namespace).List)
	for _, p := range all {
		if isPlaceholder(p) {
			err = errors.Join(err, c.placeholders.Delete(ctx, p))
		}
	}
	if err != nil {
		return fmt.Errorf("remove the placeholders: %w", err)
	}
	return nil
}
