package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const renewDeadline = 10 * time.Second

// whileLeading runs serve once this process holds the lease, and gives the lease up only after serve has returned.
// The lock has a client of its own, so that a burst of claims cannot keep it from being renewed.
func whileLeading(ctx context.Context, upper *rest.Config, c config, serve func(context.Context) error) error {
	host, _ := os.Hostname() // It only helps a person to tell the replicas apart.
	name := "tandem-syncer-" + strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(c.options.Owner))
	lock, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, c.leaseNamespace, name,
		resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())}, upper, renewDeadline)
	if err != nil {
		return err
	}
	won := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: 15 * time.Second, RenewDeadline: renewDeadline, RetryPeriod: 2 * time.Second, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(leading context.Context) { won <- leading },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	electing, resign := context.WithCancel(context.WithoutCancel(ctx))
	resigned := make(chan struct{})
	go func() {
		defer close(resigned)
		elector.Run(electing)
	}()
	defer func() {
		resign()
		<-resigned
	}()

	select {
	case <-ctx.Done():
		return nil
	case leading := <-won:
		serving, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(leading, stop)()
		if err := serve(serving); err != nil || ctx.Err() != nil {
			return err
		}
		return fmt.Errorf("lost the lease %s/%s: check that the upper cluster is reachable, and start again", c.leaseNamespace, name)
	}
}
