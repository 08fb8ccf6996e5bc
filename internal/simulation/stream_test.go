package simulation

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/tandem/tandem/internal/fakecluster"
)

// stream is one informer's watch, whose events the driver hands over one at a time. Holding a watch and releasing it
// would deliver them in a burst, and the syncer would seldom act on the states in between.
type stream struct {
	open      atomic.Pointer[heldWatch]
	heldUntil int
	// listAt is the latest time at which the informer's backoff can end. Its list waits for that, so that the
	// backoff's jitter, which no seed controls, changes nothing.
	listAt time.Time
	breaks int
}

type heldWatch struct {
	watch.Interface
	out  chan watch.Event
	next *watch.Event
}

func (w *heldWatch) ResultChan() <-chan watch.Event { return w.out }

func (l *link) stream(resource string) *stream {
	switch resource {
	case fakecluster.Claims:
		return &l.claims
	case fakecluster.Volumes:
		return &l.volumes
	case fakecluster.Snapshots:
		return &l.snapshots
	case fakecluster.Contents:
		return &l.contents
	}
	return nil
}

func (st *stream) hold(source watch.Interface, err error) (watch.Interface, error) {
	if err != nil {
		return nil, err
	}
	w := &heldWatch{Interface: source, out: make(chan watch.Event, 1)}
	st.open.Store(w)
	return w, nil
}

func (st *stream) hasEvent() bool {
	w := st.open.Load()
	if w != nil && w.next == nil {
		select {
		case event, ok := <-w.Interface.ResultChan():
			if ok {
				w.next = &event
			}
		default:
		}
	}
	return w != nil && w.next != nil
}

func (s *sim) deliver(p *process, l *link, st *stream) {
	w := st.open.Load()
	if obj, ok := w.next.Object.(fakecluster.Object); ok && w.next.Type != watch.Bookmark {
		s.logf("  %s hears from %s: %s %s v%s", p.name, l.cluster.name, w.next.Type, obj.GetName(), obj.GetResourceVersion())
	}
	w.out <- *w.next
	w.next = nil
}

// expire drops the events that are waiting, and makes the informer list again.
func (st *stream) expire() bool {
	w := st.open.Swap(nil)
	if w == nil {
		return false
	}
	w.out <- watch.Event{Type: watch.Error, Object: &apierrors.NewResourceExpired("too old").ErrStatus}
	st.listAt = time.Now().Add(min(1600*time.Millisecond<<min(st.breaks, 6), time.Minute))
	st.breaks++
	return true
}

// streamingClient is a client whose watches of claims and volumes are a link's streams.
type streamingClient struct {
	*fakecluster.Client
	link *link
}

type streamingCore struct {
	typedcore.CoreV1Interface
	link *link
}

type streamingClaims struct {
	typedcore.PersistentVolumeClaimInterface
	link *link
}

type streamingVolumes struct {
	typedcore.PersistentVolumeInterface
	link *link
}

func (c streamingClient) CoreV1() typedcore.CoreV1Interface {
	return streamingCore{c.Client.CoreV1(), c.link}
}

func (c streamingCore) PersistentVolumeClaims(namespace string) typedcore.PersistentVolumeClaimInterface {
	return streamingClaims{c.CoreV1Interface.PersistentVolumeClaims(namespace), c.link}
}

func (c streamingCore) PersistentVolumes() typedcore.PersistentVolumeInterface {
	return streamingVolumes{c.CoreV1Interface.PersistentVolumes(), c.link}
}

func (c streamingClaims) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	return c.link.claims.hold(c.PersistentVolumeClaimInterface.Watch(ctx, options))
}

func (c streamingVolumes) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	return c.link.volumes.hold(c.PersistentVolumeInterface.Watch(ctx, options))
}

func (c streamingClaims) List(ctx context.Context, options metav1.ListOptions) (*corev1.PersistentVolumeClaimList, error) {
	list, err := c.PersistentVolumeClaimInterface.List(ctx, options)
	if old := c.link.oldClaims; err == nil && old != nil && options.ResourceVersion == "0" {
		return old.DeepCopy(), nil
	}
	return list, err
}

func (c streamingVolumes) List(ctx context.Context, options metav1.ListOptions) (*corev1.PersistentVolumeList, error) {
	list, err := c.PersistentVolumeInterface.List(ctx, options)
	if old := c.link.oldVolumes; err == nil && old != nil && options.ResourceVersion == "0" {
		return old.DeepCopy(), nil
	}
	return list, err
}
