package syncer

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"k8s.io/utils/clock"

	"github.com/tandem/tandem/finalizer"
	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/heartbeat"
	"github.com/tandem/tandem/syncer/internal/record"
)

// StandInDriver is the CSI driver that upper volumes name, and that nothing runs. An upper storage class names it as
// its provisioner, so that nothing else serves its claims.
const StandInDriver = record.StandInDriver

// Provisioner is the provisioned-by of upper volumes. A class that names it as its provisioner is served too, but the
// scheduler reads no capacity for it.
const Provisioner = record.Provisioner

// OfferAnnotation offers a bound lower claim to the upper claim in its value, "<owner>/<upper namespace>/<upper claim>".
// The syncer serves that claim from it if it is unbound, lost or retired, and then removes the annotation.
const OfferAnnotation = record.AnnOffer

// Syncer serves an upper cluster's claims from one lower cluster. Its methods are safe for concurrent use.
type Syncer struct {
	owner    string
	clock    clock.WithTicker
	recorder finalizer.Recorder
	parts
	heartbeat *heartbeat.Heartbeat
	// The checkers are set before Ready is closed.
	upperChecker, lowerChecker *cluster.Checker

	mu sync.Mutex
	// running is nil until Run is called, and stop ends it.
	running context.Context
	stop    context.CancelFunc
	// outdated wraps ErrStartAfresh, if that is what has ended Run.
	outdated error
	// calls counts the calls of PreparePod and Check, which Run waits for.
	calls   sync.WaitGroup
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
	s := &Syncer{owner: o.Owner, clock: o.Clock, recorder: o.Recorder, stopped: make(chan struct{})}
	if err := s.wire(upper, lower, o); err != nil {
		return nil, prefixed(errors.Join(err, s.detach()))
	}
	s.heartbeat = &heartbeat.Heartbeat{Upper: s.upper, Lower: s.lower, Owner: o.Owner, Clock: o.Clock}
	s.heartbeat.Serves = record.Serves{Nodes: o.Nodes, NodeSelector: o.NodeSelector, Classes: o.Classes}
	s.lower.Guard = s.heartbeat
	return s, nil
}

// prefixed names this package in an error, which may be nil.
func prefixed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("syncer: %w", err)
}
