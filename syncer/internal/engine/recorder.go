package engine

import (
	"cmp"
	"context"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

// maxEventTries takes about half an hour, by which time an Event that still holds has been repeated.
const maxEventTries = 20

// Writer is a Recorder that writes through a client. Unlike client-go's, it tries again when the API server refuses
// an Event, and it has no budget that one reason could use up for another.
type Writer struct {
	client typedcore.EventsGetter
	source corev1.EventSource
	clock  clock.WithTicker
	queue  workqueue.TypedRateLimitingInterface[Event]
}

// StartEvents records Events until ctx is done: through recorder or, if that is nil, through the client.
func StartEvents(ctx context.Context, all *sync.WaitGroup, recorder Recorder, client typedcore.EventsGetter,
	owner string, clock clock.WithTicker) *Events {
	if recorder == nil {
		writer := NewWriter(client, corev1.EventSource{Component: "tandem-syncer", Host: owner}, clock)
		all.Go(func() { writer.Run(ctx) })
		recorder = writer
	}
	events := NewEvents(recorder, clock)
	all.Go(func() { events.Run(ctx) })
	return events
}

// NewWriter starts a goroutine, which ends with Run.
func NewWriter(client typedcore.EventsGetter, source corev1.EventSource, clock clock.WithTicker) *Writer {
	queue := workqueue.NewTypedRateLimitingQueueWithConfig(NewRefusalBackoff[Event](),
		workqueue.TypedRateLimitingQueueConfig[Event]{Clock: clock})
	return &Writer{client: client, source: source, clock: clock, queue: queue}
}

// Event queues an Event. object must be an ObjectReference, as all that Events passes are.
func (w *Writer) Event(object runtime.Object, eventType, reason, message string) {
	w.queue.Add(Event{About: *object.(*corev1.ObjectReference), Type: eventType, Reason: reason, Message: message})
}

// Run writes Events, one at a time, until ctx is done.
func (w *Writer) Run(ctx context.Context) {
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

func (w *Writer) write(ctx context.Context, event Event) error {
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
