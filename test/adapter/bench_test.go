package adapter

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tandem/tandem/adapters/controllerruntime"
	"github.com/tandem/tandem/internal/benchreport"
	"github.com/tandem/tandem/test/harness"
)

const (
	parents, childrenEach = 10, 5
	watchLag              = time.Second
	rounds                = 3
)

// A contender starts the widget controller on its kind of manager.
type contender func(*rig) *widgetController

func stock(r *rig) *widgetController { return r.buildWith(manager.New).startWidgets(nil) }

func builtIn(r *rig) *widgetController {
	r.options.Client.Cache.EnableReadYourWritesConsistency = new(true)
	return stock(r)
}

func adapterAlone(r *rig) *widgetController { return r.build().startWidgets(nil) }

func adapter(r *rig) *widgetController { return r.build().startWidgets(&controllerruntime.OwnWrites{}) }

type outcome struct{ creates, reconciles, seconds benchreport.Rounds }

// raise times the controller from the first parent's create until the last status, and counts until it is quiet.
func (o *outcome) raise(b *testing.B, start contender, workers int, lag time.Duration) {
	r := newRig(b)
	defer r.stop()
	r.network.lag, r.options.Controller.MaxConcurrentReconciles = lag, workers
	c := start(r)
	<-r.mgr.Elected()
	began := time.Now()
	var widgets []*Widget
	for i := range parents {
		widgets = append(widgets, r.addWidget(r.namespace, fmt.Sprint("parent-", i), childrenEach))
	}
	var ready time.Duration
	for _, widget := range widgets {
		r.await("the status of "+widget.Name, func() bool {
			at, done := c.readyAt.Load(widget.UID)
			if done {
				ready = max(ready, at.(time.Time).Sub(began))
			}
			return done
		})
	}
	for before := int64(-1); before != c.reconciles.Load(); time.Sleep(2*lag + time.Second/2) {
		before = c.reconciles.Load()
	}
	creates := r.recorder.Requests().Writes().Where(func(r harness.Request) bool { return r.Verb == "create" })
	o.creates = append(o.creates, float64(len(creates)))
	o.reconciles = append(o.reconciles, float64(c.reconciles.Load()))
	o.seconds = append(o.seconds, ready.Seconds())
}

// compare has the contenders take turns, and returns and prints the outcome of each.
func compare(b *testing.B, workers int, lag time.Duration, names []string, contenders ...contender) []outcome {
	outcomes := make([]outcome, len(contenders))
	for range rounds {
		for i, start := range contenders {
			outcomes[i].raise(b, start, workers, lag)
		}
	}
	for i, o := range outcomes {
		fmt.Printf("adapter: %s, %d workers, lag %v: %g creates, %g reconciles, ready after %.2f s (%.2f to %.2f)\n",
			names[i], workers, lag, o.creates.Median(), o.reconciles.Median(), o.seconds.Median(), slices.Min(o.seconds), slices.Max(o.seconds))
	}
	return outcomes
}

func BenchmarkTargets(b *testing.B) {
	all := compare(b, 1, watchLag, []string{"stock", "built-in", "adapter alone", "adapter with OwnWrites"}, stock, builtIn, adapterAlone, adapter)
	theirs, ours := all[1], all[3]
	ours.creates.AtMost("adapter", "creates", parents*childrenEach, "")
	ours.reconciles.AtMost("adapter", "reconciles", 20, "")
	theirs.seconds.Over(ours.seconds).AtLeast("adapter", "ready sooner than with the built-in option", 5, "x")

	// Where the built-in option has the least to lose.
	pair := []string{"built-in", "adapter with OwnWrites"}
	compare(b, parents, watchLag, pair, builtIn, adapter)
	compare(b, 1, 0, pair, builtIn, adapter)

	overhead(b)
}

// overhead prints what the adapter adds to each call, where watches are prompt and it has nothing to give.
func overhead(b *testing.B) {
	const objects = 1000
	theirs := newRig(b)
	for i := range objects {
		obj := theirs.configMap(fmt.Sprint("map-", i))
		obj.Data = map[string]string{"k": strings.Repeat("v", 1000)}
		theirs.ok(stranger.Create(theirs.ctx, obj))
	}
	ours := newRig(b)
	ours.namespace, ours.options.Cache = theirs.namespace, theirs.options.Cache
	theirs.buildWith(manager.New).start(&corev1.ConfigMap{})
	ours.build().start(&corev1.ConfigMap{})
	var serial int
	for _, call := range []struct {
		name string
		do   func(*rig) error
	}{
		{"Get", func(r *rig) error {
			return r.c.Get(r.ctx, client.ObjectKey{Namespace: r.namespace, Name: "map-0"}, &corev1.ConfigMap{})
		}},
		{"List of 1,000", func(r *rig) error { return r.c.List(r.ctx, &corev1.ConfigMapList{}, client.InNamespace(r.namespace)) }},
		{"Patch", func(r *rig) error {
			serial++
			return r.c.Patch(r.ctx, r.configMap("map-0"), merge(fmt.Sprintf(`{"data":{"serial":"%d"}}`, serial)))
		}},
	} {
		on := func(r *rig) func(int) {
			return func(n int) {
				for range n {
					if err := call.do(r); err != nil {
						b.Fatal(err)
					}
				}
			}
		}
		times := benchreport.Measure(3*time.Second, on(theirs), on(ours))
		times[1].Over(times[0]).Note("adapter", "time of a "+call.name+" against the stock client's", "x")
	}
}
