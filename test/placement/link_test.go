package placement

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// shortPatience is for the tests that do not measure the default.
const shortPatience = 2 * time.Second

// link is a virtual node, and the syncer that serves it from a lower cluster.
type link struct {
	*syncer.Syncer
	f       *fixture
	lower   *site
	node    string
	options syncer.Options
	stop    func()

	proxy        *harness.Proxy
	above, below harness.Recorder
	// While hangs is set, no new request to the lower cluster is answered.
	hangs atomic.Bool
	// beforeUpper, if set, sees each request to the upper cluster.
	beforeUpper func(*http.Request)
	// account has the syncer's credentials.
	account struct{ above, below *rest.Config }
	// excused has the requests that may be forbidden, each as its verb and resource.
	excused []string
}

// link gives the fixture a virtual node, and a restricted namespace and a class in a lower cluster. The class has a
// pool of the fixture's name. The pods prefer the first node that is made. The syncer has both capabilities, and has
// yet to be started.
func (f *fixture) link(lower *site, parameters map[string]string) *link {
	f.Helper()
	l := &link{f: f, lower: lower, node: f.id + "-" + lower.name, proxy: lower.Proxy(f.T)}
	l.account.above, l.account.below = upper.syncer, lower.syncer
	if f.favourite == "" {
		f.favourite = l.node
	}
	f.must(upper.AddNode(f.Context(), l.node, map[string]string{"test": f.id}))
	need(lower.Client.CoreV1().Namespaces().Create(f.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: f.id, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}, metav1.CreateOptions{}))(f)
	l.options = syncer.Options{
		Owner: l.node, Nodes: []string{l.node}, Classes: map[string]string{},
		Capacity:    &syncer.CapacityOptions{Namespace: capacityNamespace},
		Placeholder: &syncer.PlaceholderOptions{Image: "pause"},
	}
	l.serve(f.id, parameters)
	f.Cleanup(l.finish)
	return l
}

// serve adds a lower class for the upper one of that name.
func (l *link) serve(class string, parameters map[string]string) {
	l.f.Helper()
	all := map[string]string{harness.ParamPool: l.f.id}
	maps.Copy(all, parameters)
	l.f.addClass(l.lower, class, harness.Driver, all)
	l.options.Classes[class] = class
	if l.lower == tracked {
		l.f.await("the driver's reports", func() error { return is(len(l.reports(class)), len(lowerNodes)) })
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

func (l *link) connect(config *rest.Config, before func(*http.Request)) syncer.Cluster {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if before != nil {
				before(request)
			}
			return next.RoundTrip(request)
		})
	})
	client := need(kubernetes.NewForConfig(config))(l.f)
	return syncer.Cluster{Client: client, Informers: informers.NewSharedInformerFactory(client, 0)}
}

func (l *link) hang(request *http.Request) {
	for l.hangs.Load() && request.Context().Err() == nil {
		time.Sleep(100 * time.Millisecond)
	}
}

// start returns once a new syncer is ready, and has published if it is to.
func (l *link) start() *link {
	f := l.f
	f.Helper()
	up := l.connect(l.above.Wrap(l.account.above), l.beforeUpper)
	down := l.connect(l.below.Wrap(l.proxy.Config(l.account.below)), l.hang)
	s := need(syncer.New(up, down, l.options))(f)
	ctx, cancel := context.WithCancel(context.Background())
	up.Informers.Start(ctx.Done())
	down.Informers.Start(ctx.Done())
	done := make(chan error, 1)
	go func() { done <- s.Run(ctx) }()
	l.Syncer, l.stop = s, sync.OnceFunc(func() {
		cancel()
		f.check("Run", <-done)
	})
	select {
	case <-s.Ready():
	case <-time.After(harness.Patience):
		f.Fatal("the syncer did not become ready")
	}
	if l.options.Capacity != nil {
		f.await("capacity to be published", func() error { return is(len(l.published(f.id)), 1) })
	}
	return l
}

// crash stops the syncer without letting it tidy up below.
func (l *link) crash() {
	l.proxy.Cut()
	l.stop()
	l.proxy.Restore()
}

// finish fails the test if RBAC or admission has forbidden a request.
func (l *link) finish() {
	if l.stop == nil {
		return
	}
	l.stop()
	forbidden := append(l.above.Requests(), l.below.Requests()...).Where(func(r harness.Request) bool {
		return r.Code == http.StatusForbidden && !slices.Contains(l.excused, r.Verb+" "+r.Resource)
	})
	if len(forbidden) > 0 {
		l.f.Errorf("requests were forbidden:\n%s", forbidden)
	}
	if l.f.Failed() {
		l.f.Logf("%s: %+v\nabove:\n%s\nbelow:\n%s", l.node, l.Stats(), l.above.Requests().Writes(), l.below.Requests().Writes())
	}
}

func (l *link) capacities(s *site, class string, options metav1.ListOptions) (found []storagev1.CSIStorageCapacity) {
	for _, c := range need(s.Client.StorageV1().CSIStorageCapacities("").List(l.f.Context(), options))(l.f).Items {
		if c.StorageClassName == class {
			found = append(found, c)
		}
	}
	return found
}

// reports returns what the lower driver says of a class.
func (l *link) reports(class string) []storagev1.CSIStorageCapacity {
	return l.capacities(l.lower, class, metav1.ListOptions{})
}

// published returns what the syncer says of a class.
func (l *link) published(class string) []storagev1.CSIStorageCapacity {
	return l.capacities(upper, class, metav1.ListOptions{LabelSelector: "tandem.internal/owner=" + l.node})
}

// setRoom gives the pool so many bytes on each lower node, and waits for a driver that reports to say so.
func (l *link) setRoom(bytes int64) {
	l.f.Helper()
	l.lower.disks.SetCapacity(l.f.id, bytes)
	l.f.await("the driver to report its room", func() (err error) {
		for _, report := range l.reports(l.f.id) {
			err = errors.Join(err, is(report.Capacity.Value(), bytes))
		}
		return err
	})
}

// awaitRoom waits for the syncer to show a largest volume and a room in all.
func (l *link) awaitRoom(largest, total string) {
	l.f.Helper()
	l.f.await(l.node+" to show its room", func() error {
		shown := l.published(l.f.id)
		if len(shown) != 1 {
			return fmt.Errorf("%d objects are published", len(shown))
		}
		return is(shown[0].MaximumVolumeSize.String()+" of "+shown[0].Capacity.String(), largest+" of "+total)
	})
}

// ample is what a cluster shows whose driver reports nothing.
const ample = "1Ei"

// setQuota allows the fixture's lower namespace no claim, until lift is called.
func (l *link) setQuota() (lift func()) {
	l.f.Helper()
	l.excused = append(l.excused, "create persistentvolumeclaims")
	return l.limit(corev1.ResourcePersistentVolumeClaims, "0")
}

// limit gives the fixture's lower namespace a quota, until lift is called.
func (l *link) limit(name corev1.ResourceName, amount string) (lift func()) {
	f, quotas := l.f, l.lower.Client.CoreV1().ResourceQuotas(l.f.id)
	f.Helper()
	need(quotas.Create(f.Context(), &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: string(name)},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{name: resource.MustParse(amount)}},
	}, metav1.CreateOptions{}))(f)
	f.await("the quota to be counted", func() error {
		return is(len(need(quotas.Get(f.Context(), string(name), metav1.GetOptions{}))(f).Status.Used), 1)
	})
	return func() { f.must(quotas.Delete(f.Context(), string(name), metav1.DeleteOptions{})) }
}

// withDefaults takes both capabilities away. The shared upper cluster heeds capacity, so the class is given room everywhere.
func (l *link) withDefaults() *link {
	l.f.Helper()
	l.options.Capacity, l.options.Placeholder = nil, nil
	l.f.report(upper, l.f.id, nil, ample)
	return l
}

// report adds a CSIStorageCapacity for the nodes that have some labels.
func (f *fixture) report(s *site, class string, nodes map[string]string, size string) {
	f.Helper()
	need(s.Client.StorageV1().CSIStorageCapacities(f.id).Create(f.Context(), &storagev1.CSIStorageCapacity{
		ObjectMeta:       metav1.ObjectMeta{GenerateName: "room-"},
		StorageClassName: class, NodeTopology: &metav1.LabelSelector{MatchLabels: nodes}, Capacity: new(resource.MustParse(size)),
	}, metav1.CreateOptions{}))(f)
}

// label gives the virtual node a label.
func (l *link) label(key, value string) {
	l.f.Helper()
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, key, value)
	need(upper.Client.CoreV1().Nodes().Patch(l.f.Context(), l.node, types.MergePatchType, patch, metav1.PatchOptions{}))(l.f)
}

// addTaintedNode adds a lower node that has the fixture's id as its name, as its label gpu and as its taint.
func (l *link) addTaintedNode() {
	f, nodes := l.f, l.lower.Client.CoreV1().Nodes()
	f.Helper()
	need(nodes.Create(f.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: f.id, Labels: map[string]string{corev1.LabelHostname: f.id, "gpu": f.id}},
		Status:     need(nodes.Get(f.Context(), lowerNodes[0], metav1.GetOptions{}))(f).Status,
	}, metav1.CreateOptions{}))(f)
	patch := fmt.Appendf(nil, `{"spec":{"taints":[{"key":%q,"effect":"NoSchedule"}]}}`, f.id)
	need(nodes.Patch(f.Context(), f.id, types.MergePatchType, patch, metav1.PatchOptions{}))(f)
}

// addSource gives the fixture a pod and its claim, whose disk is in this lower cluster and has a file that holds their name.
func (l *link) addSource(name string) {
	f := l.f
	f.Helper()
	f.addClaim(name)
	f.addEditedPod(name, func(p *corev1.Pod) { p.Spec.NodeSelector[corev1.LabelHostname] = l.node }, name)
	f.awaitScheduled(name, l)
	if l.options.Placeholder == nil { // As the lower scheduler would for the real pod.
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"volume.kubernetes.io/selected-node":%q}}}`, lowerNodes[0])
		need(l.lower.Client.CoreV1().PersistentVolumeClaims(f.id).Patch(f.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}))(f)
		f.await("the disk of "+name, func() error { return is(f.claimIn(l.lower, name).Status.Phase, corev1.ClaimBound) })
	}
	l.write(name)
}

// write gives a claim's disk a file that holds the claim's name.
func (l *link) write(claim string) {
	l.f.Helper()
	l.f.must(os.WriteFile(l.fileOf(claim), []byte(claim), 0o600))
}

func (l *link) fileOf(claim string) string {
	l.f.Helper()
	return filepath.Join(l.lower.disks.Dir(l.f.volumeOf(l.lower, claim)), "file")
}

func (l *link) checkHolds(claim, text string) {
	l.f.Helper()
	l.f.check("the file of "+claim, is(string(need(os.ReadFile(l.fileOf(claim)))(l.f)), text))
}

// nodeOf returns the lower node that a claim's disk is on.
func (l *link) nodeOf(claim string) string {
	l.f.Helper()
	return l.f.volumeOf(l.lower, claim).Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values[0]
}

func (l *link) disks() []harness.Disk { return l.lower.disks.Disks(l.f.id) }

// awaitEmpty waits until the lower cluster has no pod, claim or disk for the fixture.
func (l *link) awaitEmpty() {
	l.f.Helper()
	l.f.await("nothing to be left in the "+l.lower.name+" cluster", func() error {
		pods, claims, disks := len(l.f.podsIn(l.lower)), len(l.f.claimsIn(l.lower)), len(l.disks())
		if pods+claims+disks > 0 {
			return fmt.Errorf("it has %d pods, %d claims and %d disks", pods, claims, disks)
		}
		return nil
	})
}
