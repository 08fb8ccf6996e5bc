package adapter

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// A network lies between a manager and the server. It can delay, hold and cut watches, and meddle with other requests.
type network struct {
	// lag delays all that watches carry. Set it before the first request.
	lag time.Duration

	resumed atomic.Bool

	mu sync.Mutex
	// held is the suffix of the paths whose watches deliver nothing, until released is closed. It is nil if none.
	held     *string
	released chan struct{}
	// cuts has what was held at each call of cut. A watch ends once its path is among those since its start.
	cuts   []string
	meddle meddler
}

// stopWord stops for good the watch that carries it, so that an informer stays between two events.
const stopWord = "stop-the-watch-here"

// pauseWord stops the watch that carries it until resume is called.
const pauseWord = "pause-the-watch-here"

func (n *network) resume() { n.resumed.Store(true) }

type meddler func(req *http.Request, next http.RoundTripper) (*http.Response, error)

// hold stops the watches of a resource, or all for "".
func (n *network) hold(resource string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.held == nil {
		n.held, n.released = &resource, make(chan struct{})
	}
}

func (n *network) release() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.held != nil {
		n.held = nil
		close(n.released)
	}
}

// cut is release, but what was held back is lost, and its informers list again.
func (n *network) cut() {
	n.mu.Lock()
	if n.held != nil {
		n.cuts = append(n.cuts, *n.held)
	}
	n.mu.Unlock()
	n.release()
}

func (n *network) setMeddler(m meddler) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.meddle = m
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func (n *network) wrap(next http.RoundTripper) http.RoundTripper {
	return transportFunc(func(req *http.Request) (response *http.Response, err error) {
		n.mu.Lock()
		meddle, earlierCuts := n.meddle, len(n.cuts)
		n.mu.Unlock()
		if meddle != nil {
			response, err = meddle(req, next)
		} else {
			response, err = next.RoundTrip(req)
		}
		if err == nil && req.URL.Query().Has("watch") {
			response.Body = n.carry(req, response.Body, earlierCuts)
		}
		return response, err
	})
}

// carry returns the near end of a watch.
func (n *network) carry(req *http.Request, far io.ReadCloser, earlierCuts int) io.ReadCloser {
	type chunk struct {
		data []byte
		due  time.Time
	}
	ctx, hangUp := context.WithCancel(req.Context())
	chunks := make(chan chunk, 4096)
	go func() {
		defer close(chunks)
		for buffer := make([]byte, 1<<15); ; {
			size, err := far.Read(buffer)
			select {
			case chunks <- chunk{bytes.Clone(buffer[:size]), time.Now().Add(n.lag)}:
			case <-ctx.Done():
			}
			if err != nil {
				return
			}
		}
	}()
	near, pipe := io.Pipe()
	go func() {
		defer far.Close() //nolint:errcheck // It was only read.
		defer hangUp()
		var err error
		for c := range chunks {
			time.Sleep(time.Until(c.due))
			data, _, stop := bytes.Cut(c.data, []byte(stopWord))
			if err = n.pass(ctx, req.URL.Path, earlierCuts); err == nil {
				err = n.write(ctx, pipe, data)
			}
			if stop {
				<-ctx.Done()
				break
			}
			if err != nil {
				break
			}
		}
		pipe.CloseWithError(err)
	}()
	return near
}

func (n *network) write(ctx context.Context, to io.Writer, data []byte) error {
	if at := bytes.Index(data, []byte(pauseWord)); at >= 0 {
		if _, err := to.Write(data[:at]); err != nil {
			return err
		}
		data = data[at:]
		if err := wait.PollUntilContextCancel(ctx, time.Millisecond, true, func(context.Context) (bool, error) { return n.resumed.Load(), nil }); err != nil {
			return err
		}
	}
	_, err := to.Write(data)
	return err
}

// pass waits while a path is held, and fails if it has been cut.
func (n *network) pass(ctx context.Context, path string, earlierCuts int) error {
	n.mu.Lock()
	held, released := n.held, n.released
	n.mu.Unlock()
	if held != nil && strings.HasSuffix(path, *held) {
		select {
		case <-released:
		case <-ctx.Done():
			return io.EOF
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, resource := range n.cuts[earlierCuts:] {
		if strings.HasSuffix(path, resource) {
			return errors.New("the test has cut the watch")
		}
	}
	return nil
}
