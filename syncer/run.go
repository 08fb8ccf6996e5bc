package syncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/syncer/internal/engine"
)

var (
	errAlreadyRun = errors.New("syncer: this Syncer has been run or retired already: make a new one")
	errStopped    = errors.New("the syncer has stopped")
)

// Ready is closed once Run has seen both clusters and serves claims. It stays open if Run ends before that, so wait
// for the context too.
func (s *Syncer) Ready() <-chan struct{} { return s.volumes.Ready() }

// Run serves claims until ctx is done or Retire is called, then returns nil and leaves no goroutine or handler.
// Stopping changes no claim or volume. It does not wait for a hook that goes on after its 30 seconds.
//
// If a cluster is restored or replaced, Run stops by itself, with an error that wraps ErrStartAfresh. If what is stored
// in the two clusters shows that they are swapped, it returns an error instead of serving.
//
// A Syncer runs once: make a new one to start again. To discard one that never ran, call Run with a context that is done.
func (s *Syncer) Run(ctx context.Context) (err error) {
	ctx, stop := context.WithCancel(klog.NewContext(ctx, klog.FromContext(ctx).WithValues("owner", s.owner)))
	defer stop()
	s.mu.Lock()
	again := s.running != nil
	if !again {
		s.running, s.stop = ctx, stop
	}
	s.mu.Unlock()
	if again {
		return errAlreadyRun
	}
	defer close(s.stopped)
	defer func() { err = prefixed(errors.Join(err, s.detach())) }()
	var all sync.WaitGroup
	defer all.Wait()
	defer stop()
	events := engine.StartEvents(ctx, &all, s.recorder, s.upper.Client.CoreV1(), s.owner, s.clock)
	all.Go(func() {
		// It must not wait for a lower cluster that does not answer.
		if s.waitFor(ctx, s.upper.Synced(), nil) {
			s.placement.Run(ctx, events, s.Ready())
		}
	})
	// With swapped credentials the other informers never sync, for want of permission.
	if !s.waitFor(ctx, s.upper.KindsSynced(), s.lower.KindsSynced()) {
		return nil
	}
	if err := s.pair.CheckNotSwapped(); err != nil {
		return err
	}
	if !s.waitFor(ctx, s.upper.Synced(), s.lower.Synced()) {
		return nil
	}

	s.upperChecker, s.lowerChecker = s.upper.NewChecker(), s.lower.NewChecker()
	all.Go(func() { _ = s.judge("upper", s.upperChecker.Run(ctx)) })
	all.Go(func() { _ = s.judge("lower", s.lowerChecker.Run(ctx)) })
	beating := make(chan struct{})
	all.Go(func() { s.stopIfOutdated(s.heartbeat.Run(ctx, events, sync.OnceFunc(func() { close(beating) }))) })
	<-beating
	if s.snapshots != nil {
		all.Go(func() { s.snapshots.Run(ctx, events) })
	}
	s.volumes.Run(ctx, events)
	s.mu.Lock()
	err = s.outdated // The lock also waits for a call that was let in just before ctx ended.
	s.mu.Unlock()
	s.calls.Wait()
	if all.Wait(); err == nil {
		s.heartbeat.Stop(ctx)
	}
	return err
}

// waitFor says now and then what it waits for, since a factory that was not started looks like a slow cluster.
func (s *Syncer) waitFor(ctx context.Context, upper, lower []cache.DoneChecker) bool {
	reminder := s.clock.NewTicker(30 * time.Second)
	defer reminder.Stop()
	for _, informer := range slices.Concat(upper, lower) {
		for !cache.IsDone(informer) {
			select {
			case <-informer.Done():
			case <-reminder.C():
				klog.FromContext(ctx).Info("Waiting for an informer: check that the cluster is reachable, "+
					"and that its factory was started after syncer.New", "informer", informer.Name())
			case <-ctx.Done():
				return false
			}
		}
	}
	return ctx.Err() == nil
}

// enter admits a call from the host while Run serves. The context that it returns also ends with Run.
func (s *Syncer) enter(ctx context.Context) (_ context.Context, leave func(), err error) {
	select {
	case <-s.Ready():
	case <-s.stopped:
	default:
		return nil, nil, errors.New("the syncer is not ready yet")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running.Err() != nil {
		return nil, nil, cmp.Or(s.outdated, errStopped)
	}
	s.calls.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	unlink := context.AfterFunc(s.running, cancel)
	return ctx, func() { unlink(); cancel(); s.calls.Done() }, nil
}

// stopRun ends Run and waits for it, or makes sure that it never starts.
func (s *Syncer) stopRun(ctx context.Context) error {
	done, cancel := context.WithCancel(ctx)
	cancel()
	if err := s.Run(done); !errors.Is(err, errAlreadyRun) {
		return err
	}
	s.stop()
	select {
	case <-s.stopped:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// judge names the cluster in a checker's error, which may be nil, and ends Run if waiting will not cure it.
func (s *Syncer) judge(side string, err error) error {
	if err != nil {
		err = fmt.Errorf("the %s cluster: %w", side, err)
	}
	s.stopIfOutdated(err)
	return err
}

func (s *Syncer) stopIfOutdated(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outdated == nil && errors.Is(err, ErrStartAfresh) {
		s.outdated = err
		s.stop()
	}
}
