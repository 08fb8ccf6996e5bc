package fakecluster

import (
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/watch"
)

// bookmarkPeriod is a real server's.
const bookmarkPeriod = time.Minute

// notice is a watch event that has not been copied yet.
type notice struct {
	kind    watch.EventType
	obj     Object // nil for watch.Error, which is always a 410
	version string
}

func (n notice) event() watch.Event {
	if n.kind == watch.Error {
		return watch.Event{Type: watch.Error, Object: &expired().ErrStatus}
	}
	obj := deepCopy(n.obj)
	obj.SetResourceVersion(n.version)
	if _, isCustom := obj.(custom); isCustom {
		obj = Unstructured(obj)
	}
	return watch.Event{Type: n.kind, Object: obj}
}

// watcher is one open watch. Its queue has no limit, so a slow reader neither
// blocks a writer nor loses an event.
type watcher struct {
	client *Client
	table  *table
	filter filter
	after  uint64 // changes up to this version are not its business

	result chan watch.Event
	wake   chan struct{}
	cancel context.CancelFunc
	done   chan struct{}

	mu    sync.Mutex
	queue []notice
	ended bool // nothing is added to the queue, and the watch closes after it
}

func (cl *Client) openWatch(ctx context.Context, t *table, namespace string, opts metav1.ListOptions) (*watcher, error) {
	if opts.SendInitialEvents != nil {
		return nil, t.invalid("", field.Forbidden(field.NewPath("sendInitialEvents"), "this server does not stream lists"))
	}
	f, err := t.parseFilter(namespace, opts)
	if err != nil {
		return nil, err
	}
	after, err := parseVersion(opts.ResourceVersion)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	w := &watcher{
		client: cl, table: t, filter: f, after: after, cancel: cancel,
		result: make(chan watch.Event), wake: make(chan struct{}, 1), done: make(chan struct{}),
	}

	c := cl.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case after == 0:
		entries := t.selected(f)
		sortByKey(entries)
		for _, e := range entries {
			w.push(notice{watch.Added, e.obj, e.obj.GetResourceVersion()})
		}
	case after < t.forgotten:
		w.end(notice{kind: watch.Error})
	default:
		for _, r := range t.history {
			w.offer(r)
		}
	}
	t.watchers = append(t.watchers, w)
	go w.run(ctx, opts.AllowWatchBookmarks && t.empty != nil)
	return w, nil
}

// ResultChan implements watch.Interface.
func (w *watcher) ResultChan() <-chan watch.Event { return w.result }

// Stop implements watch.Interface.
func (w *watcher) Stop() {
	w.cancel()
	<-w.done
}

func (w *watcher) offer(r revision) {
	if r.version <= w.after {
		return
	}
	switch was, is := w.filter.matches(r.before), w.filter.matches(r.after); {
	case was && is:
		w.push(notice{watch.Modified, r.after, r.after.GetResourceVersion()})
	case is:
		w.push(notice{watch.Added, r.after, r.after.GetResourceVersion()})
	case was:
		w.push(notice{watch.Deleted, r.before, formatVersion(r.version)})
	}
}

func (w *watcher) push(n notice) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.ended {
		w.queue = append(w.queue, n)
		signal(w.wake)
	}
}

// end replaces what has not been delivered, and then closes the watch.
func (w *watcher) end(last ...notice) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.ended {
		w.queue, w.ended = last, true
		signal(w.wake)
	}
}

func (w *watcher) pop() (n notice, ok, ended bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) == 0 || !w.ended && w.client.holds(w.table.resource.Resource) {
		return notice{}, false, w.ended
	}
	n, w.queue[0] = w.queue[0], notice{}
	if w.queue = w.queue[1:]; len(w.queue) == 0 {
		w.queue = nil // frees the array that a burst has grown
	}
	return n, true, w.ended
}

func (w *watcher) run(ctx context.Context, bookmarks bool) {
	defer w.close()
	var tick <-chan time.Time
	if bookmarks {
		ticker := time.NewTicker(bookmarkPeriod)
		defer ticker.Stop()
		tick = ticker.C
	}
	for {
		n, ok, ended := w.pop()
		switch {
		case ok:
			select {
			case w.result <- n.event():
			case <-ctx.Done():
				return
			}
		case ended:
			return
		default:
			select {
			case <-w.wake:
			case <-tick:
				w.bookmark()
			case <-ctx.Done():
				return
			}
		}
	}
}

func (w *watcher) bookmark() {
	c := w.client.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.version > w.after {
		w.after = c.version
		w.push(notice{watch.Bookmark, w.table.empty, formatVersion(c.version)})
	}
}

func (w *watcher) close() {
	w.cancel()
	c := w.client.cluster
	c.mu.Lock()
	w.table.watchers = slices.DeleteFunc(w.table.watchers, func(other *watcher) bool { return other == w })
	c.mu.Unlock()
	close(w.result)
	close(w.done)
}

// signal wakes whoever waits on a channel that has room for one.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
