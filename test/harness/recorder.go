package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// Request is one HTTP request to an API server. A retry inside client-go is a request of its own.
type Request struct {
	// Verb is as RBAC spells it: get, list, watch, create, update, patch, delete or deletecollection.
	Verb string
	// Resource is the plural name, or the path of a request for no resource, such as /version.
	Resource    string
	Subresource string
	Namespace   string
	// Name is known for a create too, unless the server generates it.
	Name string
	// Code is the answer's status. It is 0 while the request is in flight, and if no answer came.
	Code int

	versioned bool // It names a resourceVersion, as an informer's list does.
	watchList bool // It asks a watch for the initial list, which an informer tries first and a server may decline.
}

func (r Request) String() string {
	return fmt.Sprintf("%s %s %s: %d", r.Verb, path.Join(r.Resource, r.Subresource), path.Join(r.Namespace, r.Name), r.Code)
}

func (r Request) isWrite() bool { return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch" }

// Requests are in the order in which they were sent. They print one to a line.
type Requests []Request

// Where returns the requests that match.
func (rs Requests) Where(match func(Request) bool) Requests {
	return slices.DeleteFunc(slices.Clone(rs), func(r Request) bool { return !match(r) })
}

// Writes returns the writes, accepted or not, of anything but Events.
func (rs Requests) Writes() Requests {
	return rs.Where(func(r Request) bool { return r.isWrite() && r.Resource != "events" })
}

// Events returns the writes of Events.
func (rs Requests) Events() Requests {
	return rs.Where(func(r Request) bool { return r.isWrite() && r.Resource == "events" })
}

// LiveReads returns the gets of objects, and the lists that name no resourceVersion. An informer's list names one,
// except after its version has expired.
func (rs Requests) LiveReads() Requests {
	return rs.Where(func(r Request) bool {
		return r.Verb == "get" && r.Name != "" || r.Verb == "list" && !r.versioned
	})
}

// Refused returns the requests answered with a status of 400 or more. It leaves out a server's declining to stream an
// informer's first list, unless permission was the reason.
func (rs Requests) Refused() Requests {
	return rs.Where(func(r Request) bool {
		denied := r.Code == http.StatusUnauthorized || r.Code == http.StatusForbidden
		return denied || r.Code >= http.StatusBadRequest && !r.watchList
	})
}

func (rs Requests) String() string {
	var lines strings.Builder
	for _, r := range rs {
		fmt.Fprintf(&lines, "\n\t%s", r)
	}
	return lines.String()
}

// Recorder lists the requests of the clients made from the configs that it wrapped. The zero value is ready to use.
type Recorder struct {
	mu       sync.Mutex
	requests []*Request
}

// Wrap returns a copy of config whose requests are recorded.
func (r *Recorder) Wrap(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return recordingTransport{r, next} })
	return config
}

// Requests returns the requests sent since the last Reset, but for Heartbeats.
func (r *Recorder) Requests() Requests {
	return r.all().Where(func(q Request) bool { return !q.isHeartbeat() })
}

// Heartbeats returns the requests that a syncer was allowed to make for its Leases. They come with time, and not with claims.
func (r *Recorder) Heartbeats() Requests { return r.all().Where(Request.isHeartbeat) }

func (r Request) isHeartbeat() bool {
	return r.Resource == "leases" && r.Namespace == metav1.NamespacePublic && r.Code != http.StatusForbidden
}

func (r *Recorder) all() Requests {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests := make(Requests, len(r.requests))
	for i, request := range r.requests {
		requests[i] = *request
	}
	return requests
}

// Reset forgets the requests sent so far.
func (r *Recorder) Reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = nil
}

type recordingTransport struct {
	recorder *Recorder
	next     http.RoundTripper
}

// RoundTrip records a request before it is sent, so that a test that has seen its effect also sees it.
func (t recordingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	request := describe(req)
	t.recorder.mu.Lock()
	t.recorder.requests = append(t.recorder.requests, &request)
	t.recorder.mu.Unlock()
	response, err := t.next.RoundTrip(req)
	if err == nil {
		t.recorder.mu.Lock()
		request.Code = response.StatusCode
		t.recorder.mu.Unlock()
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the real transport, to close its idle connections.
func (t recordingTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func describe(req *http.Request) Request {
	parts := strings.Split(strings.Trim(req.URL.Path, "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) > 2:
		parts = parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		parts = parts[3:]
	default:
		return Request{Verb: strings.ToLower(req.Method), Resource: req.URL.Path}
	}
	query := req.URL.Query()
	r := Request{versioned: query.Get("resourceVersion") != "", watchList: query.Get("sendInitialEvents") == "true"}
	if parts[0] == "namespaces" && len(parts) > 2 && parts[2] != "status" && parts[2] != "finalize" {
		r.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	r.Resource, r.Name, r.Subresource = parts[0], parts[1], parts[2]

	switch r.Verb = strings.ToLower(req.Method); {
	case r.Verb == "get" && query.Get("watch") == "true":
		r.Verb = "watch"
	case r.Verb == "get" && r.Name == "":
		r.Verb = "list"
	case r.Verb == "delete" && r.Name == "":
		r.Verb = "deletecollection"
	case r.Verb == "put":
		r.Verb = "update"
	case r.Verb == "post":
		r.Verb = "create"
		if r.Name == "" {
			r.Name = nameInBody(req)
		}
	}
	return r
}

func nameInBody(req *http.Request) string {
	if req.GetBody == nil {
		return ""
	}
	body, err := req.GetBody()
	if err != nil {
		return ""
	}
	data, _ := io.ReadAll(body)
	var partial metav1.PartialObjectMetadata
	if json.Unmarshal(data, &partial) == nil {
		return partial.Name
	}
	decoded, _, _ := scheme.Codecs.UniversalDeserializer().Decode(data, nil, nil)
	if object, ok := decoded.(metav1.Object); ok {
		return object.GetName()
	}
	return ""
}
