package engine

import (
	"cmp"
	"context"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

// maxEventTries takes about half an hour, by which time an Event that still holds has been repeated.
const maxEventTries = 20

// writer creates the Events in its queue. Unlike client-go's recorder, it tries again when the API server refuses
// an Event, and it has no budget that one reason could use up for another.
type writer struct {
	client typedcore.EventsGetter
	source corev1.EventSource
	clock  clock.WithTicker
	queue  workqueue.TypedRateLimitingInterface[Event]
}

// newWriter starts a goroutine, which ends with run.
func newWriter(client typedcore.EventsGetter, owner string, clock clock.WithTicker) *writer {
	queue := workqueue.NewTypedRateLimitingQueueWithConfig(NewRefusalBackoff[Event](),
		workqueue.TypedRateLimitingQueueConfig[Event]{Clock: clock})
	return &writer{client: client, source: corev1.EventSource{Component: "tandem-syncer", Host: owner}, clock: clock, queue: queue}
}

// run writes Events, one at a time, until ctx is done.
func (w *writer) run(ctx context.Context) {
	defer context.AfterFunc(ctx, w.queue.ShutDown)()
	work(w.queue, func(event Event) {
		if ctx.Err() != nil {
			return
		}
		err := w.write(ctx, event)
		noNamespace := apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
		switch {
		case err == nil || noNamespace:
			w.queue.Forget(event)
		case w.queue.NumRequeues(event) < maxEventTries:
			klog.FromContext(ctx).V(2).Info("Event will be tried again", "reason", event.Reason, "err", err)
			w.queue.AddRateLimited(event)
		default:
			klog.FromContext(ctx).Error(err, "Cannot record an Event", "reason", event.Reason, "message", event.Message)
			w.queue.Forget(event)
		}
	})
}

func (w *writer) write(ctx context.Context, event Event) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	now, namespace := metav1.NewTime(w.clock.Now()), cmp.Or(event.About.Namespace, metav1.NamespaceDefault)
	_, err := w.client.Events(namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: namespace, Name: eventName(event.About.Name)},
		InvolvedObject: event.About,
		Type:           event.Type, Reason: event.Reason, Message: event.Message,
		Source: w.source, ReportingController: w.source.Component, ReportingInstance: w.source.Host,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	return err
}

// eventName is unique, and valid however long the object's name is.
func eventName(object string) string {
	return strings.TrimRight(object[:min(len(object), 200)], ".-") + "." + strconv.FormatUint(rand.Uint64(), 16)
}
