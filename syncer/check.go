package syncer

import (
	"context"
	"errors"
	"fmt"

	"github.com/tandem/tandem/syncer/internal/cluster"
)

// ErrStartAfresh is wrapped by an error of Check that waiting will not cure. The host must stop the Syncer and the
// informers of both clusters, and make new ones. To exit and be restarted does that.
var ErrStartAfresh = cluster.ErrStartAfresh

// Check reports whether both clusters answer, are the ones that Run started with, and have not gone back in time, as
// after a restore of etcd. An informer does not notice that by itself, and sees nothing more.
//
// Call it about every ten seconds, with a deadline. It costs each cluster three lists of one object. An error that
// does not wrap ErrStartAfresh is transient, such as an outage, or a Run that is not Ready yet.
func (s *Syncer) Check(ctx context.Context) error {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return prefixed(err)
	}
	defer leave()
	check := func(side string, checker *cluster.Checker) error {
		if err := checker.Check(ctx); err != nil {
			return fmt.Errorf("syncer: the %s cluster: %w", side, err)
		}
		return nil
	}
	// Side by side, so that one which hangs does not use up the other's time.
	lower := make(chan error, 1)
	go func() { lower <- check("lower", s.lowerChecker) }()
	return errors.Join(check("upper", s.upperChecker), <-lower)
}
