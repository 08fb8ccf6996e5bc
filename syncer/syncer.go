package syncer

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"k8s.io/utils/clock"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/migrate"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/projection"
	"github.com/tandem/tandem/syncer/internal/record"
	"github.com/tandem/tandem/syncer/internal/volume"
)

// Provisioner is what an upper storage class names as its provisioner, so that nothing else serves its claims.
const Provisioner = record.Provisioner

// OfferAnnotation, set on a bound lower claim to "<owner>/<upper namespace>/<upper claim>", offers it to that upper
// claim. The syncer serves the claim from it if the claim is unbound, lost or retired, and then removes the annotation.
const OfferAnnotation = record.AnnOffer

// Syncer serves an upper cluster's claims from one lower cluster. Its methods are safe for concurrent use.
type Syncer struct {
	owner        string
	clock        clock.WithTicker
	upper, lower *cluster.Cluster
	requests     cluster.Counters
	volumes      *volume.Controller
	pair         migrate.Pair
	// The checkers are set before Ready is closed.
	upperChecker, lowerChecker *cluster.Checker

	mu sync.Mutex
	// running is nil until Run is called, and stop ends it.
	running context.Context
	stop    context.CancelFunc
	// calls counts the calls of PreparePod and Check, which Run waits for once it is closed to new ones.
	calls   sync.WaitGroup
	closed  bool
	stopped chan struct{}
}

// New checks its arguments and adds handlers and indexes to the informers. It starts nothing and makes no request.
// Start both informer factories afterwards, even if they are running already, and call Run.
func New(upper, lower Cluster, options Options) (*Syncer, error) {
	if err := validate(upper, lower, options); err != nil {
		return nil, err
	}
	o := options.withDefaults()
	if serve := o.ServeNamespace; upper.Namespace != "" {
		o.ServeNamespace = func(namespace string) bool { return namespace == upper.Namespace && serve(namespace) }
	}
	s := &Syncer{owner: o.Owner, clock: o.Clock, stopped: make(chan struct{})}
	var upperErr, lowerErr error
	s.upper, upperErr = cluster.New(upper.Client, upper.Namespace, upper.informers(true), o.Clock, &s.requests)
	s.lower, lowerErr = cluster.New(lower.Client, lower.Namespace, lower.informers(false), o.Clock, &s.requests)
	err := errors.Join(upperErr, lowerErr)
	if err == nil {
		s.volumes, err = volume.New(s.upper, s.lower, o.volumeConfig(lower.Namespace))
	}
	if err != nil {
		return nil, fmt.Errorf("syncer: %w", errors.Join(err, s.detach()))
	}
	s.pair = migrate.Pair{
		Upper: s.upper, Lower: s.lower, Records: record.NewReader(),
		Owner: o.Owner, ServeNamespace: o.ServeNamespace, MapNamespace: o.MapNamespace, CopyKey: o.CopyKey,
		DisableLowerFinalizer: o.DisableLowerFinalizer,
	}
	return s, nil
}

func (s *Syncer) detach() error { return errors.Join(s.upper.Close(), s.lower.Close()) }

func (o Options) volumeConfig(lowerScope string) volume.Config {
	var projector projection.Projector
	if o.Projection != nil {
		projector = projection.Projector{Enabled: true, Drivers: o.Projection.Drivers, MapSecret: o.Projection.MapSecret}
	}
	return volume.Config{
		Settings: plan.Settings{
			Owner: o.Owner, Classes: o.Classes, AttributeClasses: o.AttributeClasses,
			ServeNamespace: o.ServeNamespace, CopyKey: o.CopyKey, LowerScope: lowerScope,
			DisableNamespaceCreation: o.DisableNamespaceCreation, MapsDataSources: o.MapDataSource != nil, Mirror: o.Mirror,
			DisableLowerFinalizer: o.DisableLowerFinalizer, DeleteOrphansAfter: o.DeleteOrphansAfter, Patience: o.Patience,
		},
		Nodes: o.Nodes, NodeSelector: o.NodeSelector, MapNamespace: o.MapNamespace, MapDataSource: o.MapDataSource,
		MaxOrphanShare: o.MaxOrphanShare, OrphanInterval: o.OrphanInterval, Workers: o.Workers,
		Clock: o.Clock, Recorder: o.Recorder, Projector: projector, Projects: projector.Enabled, RequireBound: o.RequireBound,
	}
}
