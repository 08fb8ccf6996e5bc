package harness_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tandem/tandem/test/harness"
)

var (
	cluster *harness.Cluster
	storage *harness.Provisioner
)

func TestMain(m *testing.M) {
	harness.Main(m, func(ctx context.Context) (teardown func(), err error) {
		if cluster, err = harness.Start(ctx, harness.Options{}); err == nil {
			storage, err = cluster.StartStorage(ctx, harness.StorageOptions{Capacity: true, Snapshots: true})
		}
		return cluster.Stop, err
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func clientFor(t *testing.T, kubeconfig string) kubernetes.Interface {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	must(t, err)
	return kubernetes.NewForConfigOrDie(config)
}

func configMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func TestBuiltInTypesTravelAsProtobuf(t *testing.T) {
	var answer string
	config := rest.CopyConfig(cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(req)
			if err == nil {
				answer = response.Header.Get("Content-Type")
			}
			return response, err
		})
	})
	_, err := kubernetes.NewForConfigOrDie(config).CoreV1().PersistentVolumes().List(t.Context(), metav1.ListOptions{})
	must(t, err)
	if answer != runtime.ContentTypeProtobuf {
		t.Errorf("the answer came as %s", answer)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestCutProxyDropsWatchesAndRefusesUntilRestored(t *testing.T) {
	proxy := cluster.Proxy(t)
	maps := clientFor(t, proxy.Kubeconfig(cluster.Config)).CoreV1().ConfigMaps(cluster.Namespace(t))
	watch, err := maps.Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	must(t, err)
	defer watch.Stop()

	proxy.Cut()
	harness.Eventually(t, "the watch to end", func() error {
		select {
		case _, open := <-watch.ResultChan():
			if !open {
				return nil
			}
		default:
		}
		return errors.New("it is open")
	})
	if _, err := maps.Create(t.Context(), configMap("a"), metav1.CreateOptions{}); err == nil {
		t.Fatal("a write passed the cut proxy")
	}
	proxy.Restore()
	_, err = maps.Create(t.Context(), configMap("a"), metav1.CreateOptions{})
	must(t, err)
}

const readerManifest = `# An empty document comes first.
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: reader, namespace: %[1]s}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader, namespace: %[1]s}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader, namespace: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
subjects: [{kind: ServiceAccount, name: reader, namespace: %[1]s}]
`

func TestServiceAccountIsHeldToItsRoleAndRecorded(t *testing.T) {
	ctx, namespace := t.Context(), cluster.Namespace(t)
	manifest := filepath.Join(t.TempDir(), "rbac.yaml")
	must(t, os.WriteFile(manifest, fmt.Appendf(nil, readerManifest, namespace), 0o600))
	must(t, cluster.Apply(ctx, manifest))
	config, kubeconfig, err := cluster.ServiceAccount(ctx, namespace, "reader")
	must(t, err)
	if _, err := clientFor(t, kubeconfig).CoreV1().Secrets(namespace).List(ctx, metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("listing secrets gave %v, want Forbidden", err)
	}

	var recorder harness.Recorder
	client := kubernetes.NewForConfigOrDie(recorder.Wrap(config))
	factory := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithNamespace(namespace))
	factory.Core().V1().ConfigMaps().Informer()
	factory.Start(ctx.Done())
	t.Cleanup(factory.Shutdown)
	factory.WaitForCacheSync(ctx.Done())
	core := client.CoreV1()
	_, _ = core.ConfigMaps(namespace).Create(ctx, configMap("a"), metav1.CreateOptions{})
	_, _ = core.ConfigMaps(namespace).Get(ctx, "a", metav1.GetOptions{})
	_, _ = core.ConfigMaps(namespace).List(ctx, metav1.ListOptions{})
	_, _ = core.Nodes().UpdateStatus(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}, metav1.UpdateOptions{})
	_, _ = core.Events(namespace).Create(ctx, &corev1.Event{ObjectMeta: metav1.ObjectMeta{Name: "e"}}, metav1.CreateOptions{})

	all := recorder.Requests()
	status, event := "\n\tupdate nodes/status n: 403", "\n\tcreate events "+namespace+"/e: 403"
	for what, c := range map[string]struct {
		got  harness.Requests
		want string
	}{
		"writes":     {all.Writes(), "\n\tcreate configmaps " + namespace + "/a: 201" + status},
		"live reads": {all.LiveReads(), "\n\tget configmaps " + namespace + "/a: 200\n\tlist configmaps " + namespace + ": 200"},
		"refused":    {all.Refused(), status + event},
		"events":     {all.Events(), event},
	} {
		if c.got.String() != c.want {
			t.Errorf("%s:%s\nwant:%s", what, c.got, c.want)
		}
	}
	if len(all.Where(func(r harness.Request) bool { return r.Verb == "watch" })) == 0 {
		t.Errorf("the informer's watch is missing from:%s", all)
	}
}

func TestWebhookActsInItsNamespaceForOneTest(t *testing.T) {
	inside, outside := cluster.Namespace(t), cluster.Namespace(t)
	create := func(namespace, name string) (*corev1.ConfigMap, error) {
		return cluster.Client.CoreV1().ConfigMaps(namespace).Create(t.Context(), configMap(name), metav1.CreateOptions{})
	}
	t.Run("in effect", func(t *testing.T) {
		harness.MutatingWebhook(t, cluster, "configmaps", harness.InNamespace(inside), func(m *corev1.ConfigMap) error {
			if m.Name == "refused" {
				return errors.New("no")
			}
			m.Data = map[string]string{"seen": "yes"}
			return nil
		})
		if m, err := create(inside, "changed"); err != nil || m.Data["seen"] != "yes" {
			t.Errorf("got %v, %v, want the webhook's change", m, err)
		}
		if _, err := create(inside, "refused"); !apierrors.IsForbidden(err) {
			t.Errorf("got %v, want Forbidden", err)
		}
		_, err := create(outside, "refused")
		must(t, err)
	})
	_, err := create(inside, "refused")
	must(t, err)
}
