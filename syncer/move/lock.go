package move

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"
)

// A process that was only paused may wake up after another has taken its Lease. No clock can rule that out, so:
//
//   - Each edit upstairs is a read, then a renewal of the Lease, then a write with the version that was read.
//   - The Lease is renewed between starting a pod and writing through it, and a successor first removes all pods.

const (
	leaseDuration = 15 * time.Second
	renewPeriod   = 3 * time.Second
	// cleanupTime is for tidying up once the caller's context has ended.
	cleanupTime = 5 * time.Second
)

var (
	errLockLost  = errors.New("another process has taken over this move")
	errLeaseGone = fmt.Errorf("%w, or its Lease was deleted", errLockLost)
)

// lock is the move's Lease.
type lock struct {
	leases   coordinationclient.LeaseInterface
	identity string
	leaseUID types.UID

	mu    sync.Mutex
	lease *coordinationv1.Lease // It is nil before the move has begun, and after it has ended.
}

// locked does some work while it holds the Lease. The work calls end once the move is over.
func (r *run) locked(ctx context.Context, work func(context.Context) (Result, error)) (Result, error) {
	if err := r.acquire(ctx); err != nil {
		return Result{}, err
	}
	held, stop := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		wait.UntilWithContext(held, func(ctx context.Context) {
			if err := r.renew(ctx); errors.Is(err, errLockLost) {
				stop(err)
			}
		}, renewPeriod)
	})
	result, err := work(held)
	stop(nil)
	renewing.Wait()
	if r.lease == nil {
		return result, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTime)
	defer cancel()
	letGo := func(lease *coordinationv1.Lease) { lease.Spec.HolderIdentity = nil } // If that fails, it expires.
	lost := r.update(ctx, letGo)
	if errors.Is(lost, errLockLost) {
		err = lost // Whatever else the work ran into follows from that.
	}
	if errors.Is(lost, errLeaseGone) {
		_ = r.unmountBoth(ctx) // No later call would know our pods, which keep both lower claims from being deleted.
	}
	return result, fmt.Errorf("%w: %w", ErrUnfinished, err)
}

// acquire creates the Lease, or takes it once it has expired. Any write to it meanwhile shows that its holder lives.
func (r *run) acquire(ctx context.Context) (err error) {
	host, _ := os.Hostname() // It is only for people to read.
	r.identity = host + "_" + rand.Text()[:8]
	spec := func() coordinationv1.LeaseSpec {
		seconds := int32(leaseDuration / time.Second)
		return coordinationv1.LeaseSpec{HolderIdentity: &r.identity, LeaseDurationSeconds: &seconds, RenewTime: new(metav1.NowMicro())}
	}
	if r.lease == nil {
		lease := &coordinationv1.Lease{Spec: spec()}
		lease.Name, lease.Labels = leaseName(r.name.Name), map[string]string{keyMove: ""}
		r.storeOn(lease)
		r.lease, err = r.leases.Create(ctx, lease, metav1.CreateOptions{})
	} else if err = r.awaitExpiry(ctx); err == nil {
		r.lease.Spec = spec()
		r.lease, err = r.leases.Update(ctx, r.lease, metav1.UpdateOptions{})
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		return fmt.Errorf("another process is moving claim %s: wait for it, or stop it", r.name)
	} else if err == nil {
		r.leaseUID = r.lease.UID
	}
	return err
}

func (r *run) awaitExpiry(ctx context.Context) error {
	holder, renewed := ptr.Deref(r.lease.Spec.HolderIdentity, ""), ptr.Deref(r.lease.Spec.RenewTime, metav1.MicroTime{})
	expiry := time.Now().Add(leaseDuration - max(time.Since(renewed.Time), 0))
	return wait.PollUntilContextCancel(ctx, pollPeriod, true, func(ctx context.Context) (bool, error) {
		now, err := orNil(r.leases.Get(ctx, r.lease.Name, metav1.GetOptions{}))
		if err == nil && (now == nil || now.ResourceVersion != r.lease.ResourceVersion) {
			err = fmt.Errorf("another process, %q, is moving claim %s: wait for it, or stop it", holder, r.name)
		}
		return holder == "" || time.Now().After(expiry), err
	})
}

// renew fails unless the Lease has been ours without a break.
func (l *lock) renew(ctx context.Context) error { return l.update(ctx, func(*coordinationv1.Lease) {}) }

func (l *lock) update(ctx context.Context, change func(*coordinationv1.Lease)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.lease != nil && ptr.Deref(l.lease.Spec.HolderIdentity, "") == l.identity {
		next := l.lease.DeepCopy()
		next.Spec.RenewTime = new(metav1.NowMicro())
		change(next)
		answer, err := l.leases.Update(ctx, next, metav1.UpdateOptions{})
		if err == nil {
			l.lease = answer
			return nil
		} else if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
		// The other write may be one of ours, whose answer was lost.
		if answer, err = orNil(l.leases.Get(ctx, next.Name, metav1.GetOptions{})); err != nil {
			return err
		} else if answer == nil || answer.UID != l.leaseUID {
			return errLeaseGone
		}
		l.lease = answer
	}
	return errLockLost
}

// end deletes the Lease, and with it the move's state.
func (l *lock) end(ctx context.Context) error {
	if err := l.renew(ctx); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.leases.Delete(ctx, l.lease.Name, metav1.DeleteOptions{Preconditions: asRead(l.lease)}); err != nil {
		return err
	}
	l.lease = nil
	return nil
}
