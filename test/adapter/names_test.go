package adapter

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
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
