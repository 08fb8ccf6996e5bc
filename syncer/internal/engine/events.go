package engine

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"

	"github.com/tandem/tandem/finalizer"
)

const (
	// repeatEvery is well within the hour for which an API server keeps an Event.
	repeatEvery = 20 * time.Minute
	// maxRelayed warnings of others are passed on for a key, and then relayedRefill more for each repeat. client-go's
	// recorder allows 25 for an object and then one in five minutes, so there is always room for our own.
	maxRelayed, relayedRefill = 12, 2
	// maxRemembered bounds each list of a subject, against a source that words every message anew.
	maxRemembered = 32
)

// Event is an Event to record.
type Event struct {
	About                 corev1.ObjectReference
	Type, Reason, Message string
}

// Warning is an Event of that type.
func Warning(about corev1.ObjectReference, reason, format string, args ...any) Event {
	return Event{About: about, Type: corev1.EventTypeWarning, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Events records each Event once for a key, however often it is reconciled, and repeats those that still apply. It is
// safe for concurrent use.
type Events struct {
	record func(Event)

	mu sync.Mutex
	// subjects has only the keys about which something was said, which are few.
	subjects map[string]*subject
}

type subject struct {
	// said is the Events since all was last well, and relayed the IDs of the warnings that were passed on.
	said    []Event
	relayed []string
	// standing is what needs a person. relayedLately counts towards maxRelayed.
	standing      Event
	relayedLately int
}

// StartEvents records Events until ctx is done: through recorder or, if that is nil, through the client.
func StartEvents(ctx context.Context, all *sync.WaitGroup, recorder finalizer.Recorder, client typedcore.EventsGetter,
	owner string, clock clock.WithTicker) *Events {
	e := &Events{subjects: map[string]*subject{}}
	if recorder == nil {
		w := newWriter(client, owner, clock)
		all.Go(func() { w.run(ctx) })
		e.record = w.queue.Add
	} else {
		e.record = func(event Event) { recorder.Event(&event.About, event.Type, event.Reason, event.Message) }
	}
	all.Go(func() { e.repeat(ctx, clock) })
	return e
}

// Say records an Event, unless it has been said about the key since all was last well.
func (e *Events) Say(key string, event Event) {
	e.recordIf(key, event, func(s *subject) bool { return addNew(&s.said, event) })
}

// Repeat is Say for a state that needs a person. The Event is repeated until the next Repeat, Drop or Forget of the key.
func (e *Events) Repeat(key string, event Event) {
	e.recordIf(key, event, func(s *subject) bool {
		s.standing = event
		return addNew(&s.said, event)
	})
}

// Relay passes on somebody else's warning, once for each id.
func (e *Events) Relay(key, id string, event Event) {
	e.recordIf(key, event, func(s *subject) bool {
		if s.relayedLately >= maxRelayed || !addNew(&s.relayed, id) || !addNew(&s.said, event) {
			return false
		}
		s.relayedLately++
		return true
	})
}

// Drop ends the repeats for a key. If all is well, the same trouble is also reported again should it come back.
func (e *Events) Drop(key string, allIsWell bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch s := e.subjects[key]; {
	case s == nil:
	case !allIsWell:
		s.standing = Event{}
	case len(s.relayed) == 0:
		delete(e.subjects, key)
	default:
		s.standing, s.said = Event{}, nil
	}
}

// Forget drops all that is kept for a key.
func (e *Events) Forget(key string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.subjects, key)
}

// repeat records again the Events that still apply, until ctx is done.
func (e *Events) repeat(ctx context.Context, clock clock.WithTicker) {
	ticker := clock.NewTicker(repeatEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C():
		}
		var standing []Event
		e.mu.Lock()
		for _, s := range e.subjects {
			if s.relayedLately = max(0, s.relayedLately-relayedRefill); s.standing != (Event{}) {
				standing = append(standing, s.standing)
			}
		}
		e.mu.Unlock()
		for _, event := range standing {
			e.record(event)
		}
	}
}

func (e *Events) recordIf(key string, event Event, due func(*subject) bool) {
	e.mu.Lock()
	if e.subjects[key] == nil {
		e.subjects[key] = &subject{}
	}
	isDue := due(e.subjects[key])
	e.mu.Unlock()
	if isDue {
		e.record(event)
	}
}

// addNew appends item unless the list has it.
func addNew[T comparable](list *[]T, item T) bool {
	if slices.Contains(*list, item) {
		return false
	}
	*list = append((*list)[max(0, len(*list)-maxRemembered+1):], item)
	return true
}

// Report is a set of Events that hold, for states that belong to no key. It is for one goroutine.
type Report struct {
	events *Events
	keys   sets.Set[string]
}

// NewReport returns an empty Report.
func (e *Events) NewReport() *Report { return &Report{events: e} }

// Set records the Events that are new, and stops repeating those that no longer hold.
func (r *Report) Set(all []Event) {
	keys := sets.New[string]()
	for _, event := range all {
		keys.Insert(event.Message)
		r.events.Repeat(event.Message, event)
	}
	for key := range r.keys.Difference(keys) {
		r.events.Forget(key)
	}
	r.keys = keys
}
