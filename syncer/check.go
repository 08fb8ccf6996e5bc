package syncer

import (
	"context"
	"errors"

	"github.com/tandem/tandem/syncer/internal/cluster"
)

// ErrStartAfresh is wrapped by the error of Run and Check when a cluster has gone back in time, as after a restore of
// etcd, or is another than at the start. Informers then see nothing more. The host must stop those of both clusters,
// and make new ones and a new Syncer. To exit and be restarted does that.
var ErrStartAfresh = cluster.ErrStartAfresh

// Check is for a host's probes, and safety does not depend on it. It reports whether both clusters answer, and their
// informers follow them. It costs each cluster three lists of one object.
//
// An error that wraps ErrStartAfresh also ends Run. Any other is transient, such as an outage, or a Run that is not
// Ready yet.
func (s *Syncer) Check(ctx context.Context) error {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return prefixed(err)
	}
	defer leave()
	// Side by side, so that one which hangs does not use up the other's time.
	lower := make(chan error, 1)
	go func() { lower <- s.judge("lower", s.lowerChecker.Check(ctx)) }()
	return prefixed(errors.Join(s.judge("upper", s.upperChecker.Check(ctx)), <-lower))
}
