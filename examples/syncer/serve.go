package main

import (
	"context"
	"errors"

	"k8s.io/klog/v2"

	"github.com/tandem/tandem/syncer"
)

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
	go func() {
		select {
		case <-s.Ready():
			klog.InfoS("Serving claims", "owner", options.Owner)
		case <-ctx.Done():
		}
	}()
	return s.Run(ctx)
}
