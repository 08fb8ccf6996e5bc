package syncer_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

func TestCheckTellsAnOutageFromAnInformerThatIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upper, lower := newAdmins(t)
		below := connect(lower.Cluster)
		client := below.Client.(*fakecluster.Client)
		s, ended := serveUntilItEnds(t, connect(upper.Cluster), below)
		must(t, s.Check(t.Context()))
		upper.addClaim("db", "disks", "")
		must(t, s.Check(t.Context()))

		client.Intercept(func(context.Context, fakecluster.Request, func() error) error { return errors.New("no route") })
		if err := s.Check(t.Context()); err == nil || errors.Is(err, syncer.ErrStartAfresh) || !strings.Contains(err.Error(), "the lower cluster") {
			t.Errorf("in an outage: got %v", err)
		}
		client.Intercept(nil)
		must(t, s.Check(t.Context()))

		client.HoldWatches()
		lower.patchClaim("db", `{"metadata":{"labels":{"seen":"never"}}}`)
		must(t, s.Check(t.Context())) // The event may be on its way.
		for range 2 {
			settle()
			settle()
			if err := s.Check(t.Context()); !errors.Is(err, syncer.ErrStartAfresh) {
				t.Errorf("got %v, want to start afresh", err)
			}
			client.ReleaseWatches()
		}
		if settle(); !errors.Is(ended(), syncer.ErrStartAfresh) {
			t.Errorf("Run returned %v", ended())
		}
	})
}
