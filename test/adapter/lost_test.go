package adapter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tandem/tandem/adapters/controllerruntime"
	"github.com/tandem/tandem/test/harness"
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

// loseAnswerAndLook also loses the adapter's first look at the server after it.
func loseAnswerAndLook() meddler {
	var done atomic.Bool
	otherwise := loseAnswer(http.MethodPost)
	return func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodGet && strings.HasSuffix(req.URL.Path, "configmaps") && !done.Swap(true) {
			return nil, errLost
		}
		return otherwise(req, next)
	}
}

// unavailable answers writes as a server does that cannot reach a webhook.
func unavailable(req *http.Request, next http.RoundTripper) (*http.Response, error) {
	if req.Method == http.MethodGet {
		return next.RoundTrip(req)
	}
	return &http.Response{Request: req, StatusCode: http.StatusServiceUnavailable, Body: http.NoBody}, nil
}

func (r *rig) generated(prefix string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, GenerateName: prefix}}
}

func (r *rig) count(c client.Reader, options ...client.ListOption) int {
	r.Helper()
	list := &corev1.ConfigMapList{}
	r.ok(c.List(r.ctx, list, append(options, client.InNamespace(r.namespace))...))
	return len(list.Items)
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
func TestCreateThatTimedOutShowsInTheNextReadAndStandsInForNoOther(t *testing.T) {
	t.Parallel()
	for _, contentType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf, runtime.ContentTypeYAML} {
		r := newRig(t).buildWith(func(config *rest.Config, options manager.Options) (manager.Manager, error) {
			config.ContentType, config.AcceptContentTypes = contentType, runtime.ContentTypeJSON
			return controllerruntime.NewManager(config, options)
		}).start(&corev1.ConfigMap{})
		r.network.hold("")
		ctx, timeOut := context.WithCancel(r.ctx)
		lose := loseAnswer(http.MethodPost)
		r.network.setMeddler(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
			defer timeOut()
			return lose(req, next)
		})
		r.refused(r.c.Create(ctx, r.generated("a-")), errLost.Error())

		r.network.setMeddler(unavailable)
		second := r.generated("a-")
		if err := r.c.Create(r.ctx, second); !apierrors.IsServiceUnavailable(err) || second.Name != "" {
			t.Errorf("%s: got %v and the name %q, want the server's error", contentType, err, second.Name)
		}
		r.network.setMeddler(nil)
		r.ok(r.c.Create(r.ctx, second))
		r.recorder.Reset()
		if first, again, stored := r.count(r.c), r.count(r.c), r.count(stranger); first != 2 || again != 2 || stored != 2 || len(r.recorder.Requests()) != 1 {
			t.Errorf("%s: read %d and %d of %d objects, want 2 with one list:%s", contentType, first, again, stored, r.recorder.Requests())
		}
	}
}

func TestReadThatCannotEndItsDoubtFailsAndOthersDoNot(t *testing.T) {
	t.Parallel()
	r := newRig(t).build().start(&corev1.ConfigMap{})
	r.network.hold("")
	r.network.setMeddler(loseAnswer(http.MethodPost))
	r.refused(r.c.Create(r.ctx, r.configMap("a")), errLost.Error())
	r.network.setMeddler(func(*http.Request, http.RoundTripper) (*http.Response, error) { return nil, errLost })
	r.refused(r.c.List(r.ctx, &corev1.ConfigMapList{}), "the cache may lack a write to a ConfigMap")
	r.ok(r.c.List(r.ctx, &corev1.ConfigMapList{}, client.InNamespace(r.other)))
	if r.has(r.c, r.configMap("b")) {
		t.Error("found an object that was never made")
	}
	if r.network.setMeddler(nil); !r.has(r.c, r.configMap("a")) {
		t.Error("the write does not show")
	}
}

func TestAnswerThatBreaksOffIsTheStockErrorAndTheWriteShows(t *testing.T) {
	t.Parallel()
	r := newRig(t).build().start(&corev1.ConfigMap{})
	r.network.hold("")
	r.network.setMeddler(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(req)
		if err == nil && req.Method == http.MethodPost {
			err = response.Body.Close()
			response.Body = io.NopCloser(io.MultiReader(strings.NewReader("k8s"), iotest.ErrReader(errLost)))
		}
		return response, err
	})
	r.refused(r.c.Create(r.ctx, r.generated("a-")), "unexpected error when reading response body")
	if r.count(r.c) != 1 {
		t.Error("the write does not show")
	}
}

func TestManyDoubtsCostOneListOfTheirNamespace(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.options.Cache.DefaultNamespaces = nil
	r.build().start(&corev1.ConfigMap{})
	r.network.hold("")
	for i := range 20 {
		r.network.setMeddler(loseAnswer(http.MethodPost))
		r.refused(r.c.Create(r.ctx, r.configMap(fmt.Sprint("a", i))), errLost.Error())
	}
	r.recorder.Reset()
	one, all := r.has(r.c, r.configMap("a0")), r.count(r.c)
	if reads := r.recorder.Requests(); !one || all != 20 || len(reads) != 2 || reads[0].Namespace != r.namespace || reads[1].Namespace != r.namespace {
		t.Errorf("read %v and %d objects, with:%s", one, all, reads)
	}
}

// The informer works its way through an object's short life only after the adapter has listed without it.
func TestReadAfterALostCreateIsNeverOlderThanItsList(t *testing.T) {
	t.Parallel()
	r := newRig(t).build().start(&corev1.ConfigMap{})
	r.network.hold("")
	for _, name := range []string{"brief", stopWord} {
		r.ok(stranger.Create(r.ctx, r.configMap(name)))
	}
	r.ok(stranger.Delete(r.ctx, r.configMap("brief")))
	r.network.setMeddler(loseAnswer(http.MethodPost))
	r.refused(r.c.Create(r.ctx, r.generated("a-")), errLost.Error())
	r.network.setMeddler(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		req.URL.RawQuery = strings.Replace(req.URL.RawQuery, "limit=500", "limit=1", 1) // So that the list has pages.
		return next.RoundTrip(req)
	})
	added := r.countAdds(&corev1.ConfigMap{})
	before := r.count(r.c)
	r.network.release()
	r.await("the informer to have the object", func() bool { return added.Load() == 1 })
	if after := r.count(r.c); before != 2 || after != 2 || r.has(r.c, r.configMap("brief")) {
		t.Errorf("read %d objects and then %d, want the server's 2", before, after)
	}
}

func TestWriteThatARestoreHasUndoneGoesOnceTheInformerListsAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	restored, err := harness.Start(r.ctx, harness.Options{NoControllerManager: true, NoScheduler: true})
	r.ok(err)
	t.Cleanup(restored.Stop)
	snapshot, err := restored.SnapshotEtcd(r.ctx)
	r.ok(err)
	r.namespace, r.options.Cache.DefaultNamespaces = metav1.NamespaceDefault, nil
	for range 100 { // More revisions than a restart of the API server makes.
		_, err = restored.Client.CoreV1().ConfigMaps(r.namespace).Create(r.ctx, r.generated("later-"), metav1.CreateOptions{})
		r.ok(err)
	}
	r.buildWith(func(_ *rest.Config, options manager.Options) (manager.Manager, error) {
		config := rest.CopyConfig(restored.Config)
		config.Wrap(r.network.wrap)
		return controllerruntime.NewManager(config, options)
	}).start(&corev1.ConfigMap{})
	r.network.hold("")
	if r.ok(r.c.Create(r.ctx, r.configMap("undone"))); !r.has(r.c, r.configMap("undone")) {
		t.Fatal("the write does not show")
	}
	r.ok(restored.RestoreEtcd(r.ctx, snapshot))
	r.network.cut()
	r.await("the write to go", func() bool { return !r.has(r.c, r.configMap("undone")) })
}
