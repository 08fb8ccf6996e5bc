package adapter

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tandem/tandem/adapters/controllerruntime"
)

var errLost = errors.New("the test has lost it")

// loseAnswer lets the first request of a method reach the server, and loses its answer.
func loseAnswer(method string) meddler {
	var done atomic.Bool
	return func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(req)
		if err != nil || req.Method != method || done.Swap(true) {
			return response, err
		}
		return nil, errors.Join(errLost, response.Body.Close())
	}
}

// loseAnswerAndLook also loses the adapter's first look for the object.
func loseAnswerAndLook() meddler {
	var done atomic.Bool
	otherwise := loseAnswer(http.MethodPost)
	return func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasPrefix(req.URL.Query().Get("fieldSelector"), "metadata.name=") && !done.Swap(true) {
			return nil, errLost
		}
		return otherwise(req, next)
	}
}

// arriveLate fails the first create, and delivers it to the server just after the next.
func arriveLate() meddler {
	var creates atomic.Int32
	late := make(chan *http.Request, 1)
	return func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method != http.MethodPost {
			return next.RoundTrip(req)
		}
		switch creates.Add(1) {
		case 1:
			late <- req.Clone(context.WithoutCancel(req.Context()))
			return nil, errLost
		case 2:
			defer func() {
				if response, err := next.RoundTrip(<-late); err == nil {
					_ = response.Body.Close()
				}
			}()
		}
		return next.RoundTrip(req)
	}
}

func TestCreateWhoseAnswerIsLostMakesNoSecondChild(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		newManager func(*rest.Config, manager.Options) (manager.Manager, error)
		meddle     meddler
		children   int
	}{
		"the stock client makes one":  {manager.New, loseAnswer(http.MethodPost), 4},
		"the answer is lost":          {controllerruntime.NewManager, loseAnswer(http.MethodPost), 3},
		"the look for it is lost too": {controllerruntime.NewManager, loseAnswerAndLook(), 3},
		"the request arrives late":    {controllerruntime.NewManager, arriveLate(), 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t).buildWith(c.newManager)
			r.startWidgets(nil)
			r.network.hold("configmaps")
			r.network.setMeddler(c.meddle)
			widget := r.addWidget(r.namespace, "a", 3)
			r.awaitReady(widget)
			// The stock client goes on creating whenever it is woken.
			if got := len(r.children(widget)); got < c.children || got > 3 && c.children == 3 {
				t.Errorf("got %d children, want %d:%s", got, c.children, r.recorder.Requests().Writes())
			}
		})
	}
}

// The commonest way to lose an answer leaves no time to look for the object.
func TestCreateThatTimedOutMakesTheNextAConflictAndThenShows(t *testing.T) {
	t.Parallel()
	for _, contentType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf, runtime.ContentTypeYAML} {
		r := newRig(t).buildWith(func(config *rest.Config, options manager.Options) (manager.Manager, error) {
			config.ContentType, config.AcceptContentTypes = contentType, runtime.ContentTypeJSON
			return controllerruntime.NewManager(config, options)
		}).start(&corev1.ConfigMap{})
		r.network.hold("")
		create := func(ctx context.Context) error {
			return r.c.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, GenerateName: "a-"}})
		}
		ctx, timeOut := context.WithCancel(r.ctx)
		lose := loseAnswer(http.MethodPost)
		r.network.setMeddler(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
			defer timeOut()
			return lose(req, next)
		})
		r.refused(create(ctx), errLost.Error())
		if err := create(r.ctx); !apierrors.IsConflict(err) {
			t.Errorf("%s: got %v, want a Conflict", contentType, err)
		}
		r.ok(create(r.ctx))
		for _, c := range []client.Client{r.c, stranger} {
			list := &corev1.ConfigMapList{}
			if r.ok(c.List(r.ctx, list, client.InNamespace(r.namespace))); len(list.Items) != 2 {
				t.Errorf("%s: got %d objects, want 2", contentType, len(list.Items))
			}
		}
	}
}

func TestGeneratedNameIsLikeTheServersAndAvoidsATakenOne(t *testing.T) {
	t.Parallel()
	r := newRig(t).build().start()
	// The first name is taken by sending the create twice.
	var done atomic.Bool
	r.network.setMeddler(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodPost && !done.Swap(true) {
			first := req.Clone(req.Context())
			first.Body, _ = req.GetBody()
			response, err := next.RoundTrip(first)
			if err != nil {
				return nil, err
			}
			_ = response.Body.Close()
		}
		return next.RoundTrip(req)
	})
	ours, theirs := &corev1.ConfigMap{ObjectMeta: r.meta("")}, &corev1.ConfigMap{ObjectMeta: r.meta("")}
	ours.GenerateName, theirs.GenerateName = strings.Repeat("a", 70), strings.Repeat("a", 70)
	r.ok(r.c.Create(r.ctx, ours))
	r.ok(stranger.Create(r.ctx, theirs))
	if len(ours.Name) != len(theirs.Name) || ours.GenerateName != theirs.GenerateName || len(r.recorder.Requests().Writes().Refused()) != 1 {
		t.Errorf("we made %q and the server %q, with:%s", ours.Name, theirs.Name, r.recorder.Requests().Writes())
	}
}
