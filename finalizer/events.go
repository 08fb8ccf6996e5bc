package finalizer

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/internal/informers"
)

const (
	// namesShown is how many names an Event gives before it counts the rest.
	namesShown = 3
	// maxMessage is the limit of the events.k8s.io API, in bytes.
	maxMessage = 1024
)

// A Recorder records Events. client-go's record.EventRecorder is one, and [EventsV1] makes one from its successor.
type Recorder interface {
	Event(obj runtime.Object, eventType, reason, message string)
}

// EventsV1 makes a [Recorder] from a recorder for the events.k8s.io API, such as client-go's events.EventRecorder.
// Such a recorder counts an Event as a repeat if only its message is new, which would hide a change of referrers. So
// each Event's action is "Finalize-" and a checksum of the message.
func EventsV1(recorder interface {
	Eventf(regarding, related runtime.Object, eventType, reason, action, note string, args ...any)
}) Recorder {
	if informers.IsNil(recorder) {
		return nil
	}
	return eventsV1(recorder.Eventf)
}

// eventsV1 is the method of client-go's events.EventRecorder, whose package would link the whole clientset.
type eventsV1 func(regarding, related runtime.Object, eventType, reason, action, note string, args ...any)

func (eventf eventsV1) Event(obj runtime.Object, eventType, reason, message string) {
	action := fmt.Sprintf("Finalize-%08x", crc32.ChecksumIEEE([]byte(message)))
	eventf(obj, nil, eventType, reason, action, "%s", message)
}

// report records an attempt that did not release obj, with an Event if its cause is new. If that Event has to wait,
// it returns when to reconcile again, so that the last Event is right even if nothing else changes.
func (g *Guard[T]) report(ctx context.Context, obj T, outcome Outcome, err error) (retryAfter time.Duration) {
	var n notice
	// Neither a shutdown nor an outdated copy is a fault of the object.
	if g.options.Recorder != nil && !errors.Is(ctx.Err(), context.Canceled) && !errors.Is(err, errOutdated) && !undecided(outcome, err) {
		n = g.options.Reasons.explain(outcome, err)
		n.message = g.name + " holds this object" + n.message
		advice := ""
		if outcome.Advice != "" {
			// Long names must not crowd out the way out.
			n.eventType, advice = corev1.EventTypeWarning, shorten("; "+outcome.Advice, maxMessage*3/4)
		}
		n.message = shorten(n.message, maxMessage-len(advice)) + advice
	}
	send, wait := g.ledger.update(cache.MetaObjectToName(obj), outcome, err, n, g.options.Clock.Now())
	if send {
		g.options.Recorder.Event(g.withKind(ctx, obj), n.eventType, n.reason, n.message)
	}
	// A longer wait would put off the Controller's polling of a blocker without Watch.
	return min(wait, fallbackRetry)
}

// withKind returns obj in a form from which a recorder can make a reference.
func (g *Guard[T]) withKind(ctx context.Context, obj T) runtime.Object {
	kind := g.options.Kind
	if kind.Empty() {
		kind = metav1.SchemeGroupVersion.WithKind("PartialObjectMetadata")
		partial, ok := Object(obj).(*metav1.PartialObjectMetadata)
		if !ok || partial.Kind != "" && partial.Kind != kind.Kind {
			return obj
		}
		g.kindMissing.Do(func() {
			klog.FromContext(ctx).Error(nil, "Events name the wrong kind, so kubectl describe will not show them: set Options.Kind", "finalizer", g.name)
		})
	}
	copied := obj.DeepCopyObject()
	copied.GetObjectKind().SetGroupVersionKind(kind)
	return copied
}

func (r Reasons) explain(outcome Outcome, err error) notice {
	reason := r.ReleaseFailed
	switch {
	case err == nil && outcome.State == Blocked:
		return notice{corev1.EventTypeNormal, r.DeletionBlocked, " while it is blocked by " + summarize(outcome.Hold), true}
	case err == nil:
		return notice{corev1.EventTypeNormal, r.CleanupPending, " until cleanup " + strconv.Quote(outcome.By[0]) + " is done", false}
	case outcome.State == Blocked:
		reason = r.BlockerFailed
	case outcome.State == CleanupPending:
		reason = r.CleanupFailed
	}
	return notice{corev1.EventTypeWarning, reason, " and will try again: " + err.Error(), false}
}

func summarize(hold Hold) string {
	shown := hold.By[:min(len(hold.By), namesShown)]
	more := hold.More + len(hold.By) - len(shown)
	switch {
	case len(shown) == 0:
		return strconv.Itoa(more) + " others"
	case more == 0:
		return strings.Join(shown, ", ")
	default:
		return strings.Join(shown, ", ") + " and " + strconv.Itoa(more) + " more"
	}
}

func shorten(message string, limit int) string {
	const ellipsis = "..."
	if len(message) <= limit {
		return message
	}
	return strings.ToValidUTF8(message[:limit-len(ellipsis)], "") + ellipsis
}
