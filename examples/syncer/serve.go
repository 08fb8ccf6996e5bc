package main

import (
	"context"
	"errors"
	"time"

	"k8s.io/klog/v2"

	"github.com/tandem/tandem/syncer"
)

const checkEvery = 10 * time.Second

// serve runs s until ctx is done. When a cluster has been restored or replaced, it goes on with a new Syncer on new
// informers, since the old ones see nothing more.
func serve(ctx context.Context, s *syncer.Syncer, upper, lower syncer.Cluster, options syncer.Options, st *status) error {
	for {
		st.running.Store(s)
		err := serveOnce(ctx, s, upper, lower, options)
		if !errors.Is(err, syncer.ErrStartAfresh) {
			return err
		}
		klog.ErrorS(err, "Starting afresh")
		upper, lower = withNewInformers(upper), withNewInformers(lower)
		if s, err = syncer.New(upper, lower, options); err != nil {
			return err
		}
	}
}

// serveOnce stops the informers as it returns.
func serveOnce(ctx context.Context, s *syncer.Syncer, upper, lower syncer.Cluster, options syncer.Options) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if options.Projection != nil {
		if err := projectForPods(ctx, s, upper.Informers, options); err != nil {
			return err
		}
	}
	upper.Informers.Start(ctx.Done())
	lower.Informers.Start(ctx.Done())
	verdict := make(chan error, 1)
	go func() {
		defer stop()
		select {
		case <-s.Ready():
			klog.InfoS("Serving claims", "owner", options.Owner)
		case <-ctx.Done():
		}
		verdict <- watchClusters(ctx, s)
	}()
	err := s.Run(ctx)
	stop()
	return errors.Join(err, <-verdict)
}

// watchClusters returns an error that wraps syncer.ErrStartAfresh, or nil once ctx is done. An outage is waited out.
func watchClusters(ctx context.Context, s *syncer.Syncer) error {
	for ticks := time.Tick(checkEvery); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
		brief, cancel := context.WithTimeout(ctx, checkEvery)
		err := s.Check(brief)
		cancel()
		if errors.Is(err, syncer.ErrStartAfresh) {
			return err
		} else if err != nil && ctx.Err() == nil {
			klog.InfoS("Cannot check the clusters", "reason", err)
		}
	}
}
