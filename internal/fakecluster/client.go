package fakecluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// Request is what an [Interceptor] sees.
type Request struct {
	// Verb is get, list, watch, create, update, patch, delete or deletecollection.
	Verb        string
	Resource    string
	Subresource string
	Namespace   string
	Name        string

	// Object is the body of a create or an update. It is read-only.
	Object    Object
	PatchType types.PatchType
	Patch     []byte

	ListOptions   metav1.ListOptions
	DeleteOptions metav1.DeleteOptions
	DryRun        bool
}

// IsWrite reports whether the request asks for a change.
func (r Request) IsWrite() bool { return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch" }

// Interceptor stands between a client and its cluster. The request runs if and
// when the interceptor calls run, which returns the cluster's error. The client
// gets the error that the interceptor returns, or else the cluster's answer.
//
// It is called on the requester's goroutine with no lock held, so it may block
// and may use any client. ctx is the request's for the resources that this
// package names, and is never cancelled for others.
type Interceptor func(ctx context.Context, req Request, run func() error) error

// Client is a clientset for one cluster. A request whose context has ended
// does not run.
type Client struct {
	kubernetes.Interface

	cluster *Cluster
	name    string

	mu          sync.Mutex
	interceptor Interceptor
	holdAll     bool
	hold        map[string]bool // exceptions to holdAll, by resource
}

// Client returns a new client. Its name shows in each [Change] that it makes.
func (c *Cluster) Client(name string) *Client {
	cl := &Client{cluster: c, name: name, hold: map[string]bool{}}
	cl.Interface = cl.fakeClientset()
	return cl
}

// Intercept passes the client's later requests through f, in place of any
// earlier interceptor. Nil removes it.
func (cl *Client) Intercept(f Interceptor) {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	cl.interceptor = f
}

// HoldWatches makes the client's present and future watches of the resources,
// or of all if none is named, keep their events back. Gets and lists stay fresh.
func (cl *Client) HoldWatches(resources ...string) { cl.setHold(true, resources) }

// ReleaseWatches ends HoldWatches. What was kept back is delivered in order.
func (cl *Client) ReleaseWatches(resources ...string) {
	cl.setHold(false, resources)
	cl.eachWatcher(resources, func(w *watcher) { signal(w.wake) })
}

// BreakWatches ends the client's open watches of the resources, or of all if
// none is named, with a 410. Events that were kept back are lost, and an
// informer lists again.
func (cl *Client) BreakWatches(resources ...string) {
	cl.eachWatcher(resources, func(w *watcher) { w.end(notice{kind: watch.Error}) })
}

// CloseWatches is like BreakWatches, but gives no reason, as when a connection
// drops. An informer tries to resume from the last version that it saw.
func (cl *Client) CloseWatches(resources ...string) {
	cl.eachWatcher(resources, func(w *watcher) { w.end() })
}

// IsWatchListSemanticsUnSupported tells informers to list and then watch.
func (*Client) IsWatchListSemanticsUnSupported() bool { return true }

func (cl *Client) setHold(hold bool, resources []string) {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	if len(resources) == 0 {
		cl.holdAll = hold
		clear(cl.hold)
	}
	for _, resource := range resources {
		cl.hold[resource] = hold
	}
}

func (cl *Client) holds(resource string) bool {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	if hold, ok := cl.hold[resource]; ok {
		return hold
	}
	return cl.holdAll
}

func (cl *Client) eachWatcher(resources []string, f func(*watcher)) {
	cl.cluster.mu.RLock()
	defer cl.cluster.mu.RUnlock()
	for _, t := range cl.cluster.tables {
		for _, w := range t.watchers {
			if w.client == cl && (len(resources) == 0 || slices.Contains(resources, t.resource.Resource)) {
				f(w)
			}
		}
	}
}

// send runs a request by way of the interceptor.
func (cl *Client) send(ctx context.Context, t *table, req Request, run func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	cl.mu.Lock()
	intercept := cl.interceptor
	cl.mu.Unlock()
	if intercept == nil {
		return run()
	}
	req.Resource = t.resource.Resource
	answer := errors.New("fakecluster: the interceptor neither ran the request nor returned an error")
	if err := intercept(ctx, req, func() error { answer = run(); return answer }); err != nil {
		return err
	}
	return answer
}

func (cl *Client) list(ctx context.Context, t *table, namespace string, opts metav1.ListOptions, into runtime.Object) error {
	return cl.send(ctx, t, Request{Verb: "list", Namespace: namespace, ListOptions: opts}, func() error {
		return cl.cluster.list(t, namespace, opts, into)
	})
}

func (cl *Client) watch(ctx context.Context, t *table, namespace string, opts metav1.ListOptions) (watch.Interface, error) {
	var w *watcher
	err := cl.send(ctx, t, Request{Verb: "watch", Namespace: namespace, ListOptions: opts}, func() (err error) {
		if w == nil {
			w, err = cl.openWatch(ctx, t, namespace, opts)
		}
		return err
	})
	if err == nil {
		return w, nil
	}
	if w != nil {
		w.Stop()
	}
	return nil, err
}

// do sends any request but a list or a watch. The answer to a delete is nil.
func (cl *Client) do(ctx context.Context, t *table, req Request) (Object, error) {
	if req.Object != nil {
		req.Name = req.Object.GetName()
	}
	if req.Name == "" && req.Verb != "create" && req.Verb != "deletecollection" {
		return nil, errors.New("resource name may not be empty")
	}
	var answer Object
	err := cl.send(ctx, t, req, func() (err error) {
		answer, err = cl.cluster.serve(writer{name: cl.name, dryRun: req.DryRun}, t, req)
		return err
	})
	if err != nil || answer == nil {
		return nil, err
	}
	return deepCopy(answer), nil
}

func (c *Cluster) serve(w writer, t *table, req Request) (Object, error) {
	key := cache.NewObjectName(req.Namespace, req.Name)
	if req.Verb == "get" && req.Subresource == "" {
		return c.get(t, key)
	}
	body, err := receive(req)
	if err != nil {
		return nil, err
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	switch {
	case req.Verb == "update":
		return c.update(w, t, req.Subresource, body)
	case req.Verb == "patch":
		return c.patch(w, t, req)
	case req.Subresource != "":
		return nil, t.unsupported(req.Subresource)
	case req.Verb == "create":
		return c.create(w, t, body)
	case req.Verb == "delete":
		return nil, c.delete(w, t, key, req.DeleteOptions)
	default:
		f, err := t.parseFilter(req.Namespace, req.ListOptions)
		if err != nil {
			return nil, err
		}
		return nil, c.deleteAll(w, t, f, req.DeleteOptions)
	}
}

// receive returns the server's own copy of the request's body, if it has one.
func receive(req Request) (Object, error) {
	if req.Object == nil {
		return nil, nil
	}
	body, err := overTheWire(req.Object)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if given := body.GetNamespace(); given != "" && req.Namespace != "" && given != req.Namespace {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the object's namespace %q is not the request's, %q", given, req.Namespace))
	}
	body.SetNamespace(req.Namespace)
	return body, nil
}
