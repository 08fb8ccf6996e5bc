package move

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/internal/filecopy"
	"github.com/tandem/tandem/syncer/internal/record"
)

const progressPeriod = 200 * time.Millisecond

// copyData takes the move from any earlier phase to verified.
func (r *run) copyData(ctx context.Context) error {
	r.report(Preparing)
	if err := r.unmountBoth(ctx); err != nil {
		return err
	}
	claim, err := r.closeGate(ctx)
	if err != nil {
		return err
	}
	from, to, size, err := r.prepare(ctx, claim)
	if err != nil {
		return err
	}
	if err := r.claimNewDisk(ctx, to); err != nil {
		return err
	}
	if err := r.stream(ctx, from, to, size); err != nil {
		return fmt.Errorf("the copy failed: %w", err)
	}
	if err := r.verify(ctx, from); err != nil {
		return err
	}
	r.report(Switching)
	if err := errors.Join(r.unmountBoth(ctx), r.checkOldLower(ctx), r.awaitNewDisk(ctx)); err != nil {
		return err
	}
	if claim, err = r.gatedClaim(ctx); err != nil {
		return err
	}
	r.Phase, r.Manifest = verified, manifestOf(claim)
	return r.save(ctx)
}

// closeGate keeps pods from the old disk. PreparePod reads the claim live, so a pod that got past it existed before the
// annotation did, and the list that follows has it. Once the new disk is on record, that list is known to have been empty.
func (r *run) closeGate(ctx context.Context) (*pvc, error) {
	if r.NewLower.UID == "" {
		err := r.editClaim(ctx, func(claim *pvc) {
			if r.isOld(claim) {
				metav1.SetMetaDataAnnotation(&claim.ObjectMeta, record.AnnMoving, r.To)
			}
		})
		if err == nil {
			err = r.checkUnused(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := r.checkOldLower(ctx); err != nil {
		return nil, err
	}
	return r.gatedClaim(ctx)
}

// gatedClaim returns the claim, if no pod can have been given its disk since closeGate.
func (r *run) gatedClaim(ctx context.Context) (*pvc, error) {
	switch claim, err := r.claim(ctx, r.name.Name); {
	case err != nil:
		return nil, err
	case !r.isOld(claim) || record.Terminating(claim):
		return nil, fmt.Errorf("claim %s was deleted while it was being moved", r.name)
	default:
		return claim, r.checkGate(claim)
	}
}

func (r *run) checkGate(claim *pvc) error {
	if claim.Annotations[record.AnnMoving] == "" {
		return fmt.Errorf("claim %s has lost the annotation %s, so a pod may have written to it", r.name, record.AnnMoving)
	}
	return nil
}

// prepare mounts both disks, and measures the old one.
func (r *run) prepare(ctx context.Context, claim *pvc) (from, to filecopy.Tree, size int64, err error) {
	if err = r.stage(ctx, claim); err == nil {
		err = r.checkLowerName(ctx, r.NewLower.Namespace)
	}
	if err == nil {
		err = both(ctx, func(ctx context.Context) (err error) {
			if from, err = r.mount(ctx, r.source, r.OldLower, readOnly); err == nil {
				size, err = from.Size(ctx)
			}
			return err
		}, func(ctx context.Context) (err error) {
			if to, err = r.mount(ctx, r.target, r.NewLower, writable); err == nil {
				err = r.awaitNewDisk(ctx)
			}
			return err
		})
	}
	if r.Staging.UID != "" { // The syncer says on the staging claim why there is no disk.
		err = explained(ctx, err, r.upper, &metav1.ObjectMeta{Namespace: r.Staging.Namespace, UID: r.Staging.UID})
	}
	return from, to, size, err
}

// claimNewDisk sees that the new disk may be overwritten. It can be a static volume, or a directory that was used before.
func (r *run) claimNewDisk(ctx context.Context, to filecopy.Tree) error {
	if r.Phase == begun {
		switch empty, err := to.Empty(ctx); {
		case err != nil:
			return err
		case !empty:
			refusal := fmt.Errorf("%s is not empty, and is kept with volume %s: give the class new disks there", to.Name, r.newVolume())
			return errors.Join(refusal, r.editVolume(ctx, r.newVolume(), retain))
		}
	}
	r.Phase = claimed
	return r.save(ctx) // This is also the renewal between starting the pod and writing through it.
}

func (r *run) stream(ctx context.Context, from, to filecopy.Tree, size int64) error {
	var sent atomic.Int64
	report := func() { r.options.Progress(Progress{r.name, Copying, sent.Load(), size}) }
	report()
	done := make(chan error)
	go func() { done <- filecopy.Copy(ctx, from, to, &sent) }()
	for ticks := time.Tick(progressPeriod); ; {
		select {
		case <-ticks:
			report()
		case err := <-done:
			report()
			return err
		}
	}
}

// verify reads both disks again. The new one is mounted afresh, so that the answer is not just what the writer had cached.
func (r *run) verify(ctx context.Context, from filecopy.Tree) error {
	r.report(Verifying)
	var to filecopy.Tree
	var want, got string
	err := both(ctx, func(ctx context.Context) (err error) {
		want, err = from.Checksum(ctx)
		return err
	}, func(ctx context.Context) (err error) {
		if err = r.unmount(ctx, r.target, r.NewLower); err != nil {
			return err
		}
		if to, err = r.mount(ctx, r.target, r.NewLower, readOnly); err == nil {
			got, err = to.Checksum(ctx)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("the copy could not be verified: %w", err)
	} else if got == want {
		return nil
	}
	path, err := filecopy.Difference(ctx, from, to)
	if err != nil {
		return fmt.Errorf("the copy differs from the original: %w", err)
	}
	return fmt.Errorf("the copy differs from the original, at %q", path)
}

func (r *run) unmountBoth(ctx context.Context) error {
	var sourceErr error
	var all sync.WaitGroup
	all.Go(func() { sourceErr = r.unmount(ctx, r.source, r.OldLower) }) // One cluster that is down must not hold up the other.
	targetErr := r.unmount(ctx, r.target, r.NewLower)
	all.Wait()
	return errors.Join(sourceErr, targetErr)
}

// both does two things at once. The first to fail ends the other, and its error is returned.
func both(ctx context.Context, a, b func(context.Context) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var all sync.WaitGroup
	for _, work := range []func(context.Context) error{a, b} {
		all.Go(func() {
			if err := work(ctx); err != nil {
				fail(err)
			}
		})
	}
	all.Wait()
	return context.Cause(ctx)
}
