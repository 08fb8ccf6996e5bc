package inspect_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/yaml"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/inspect"
)

// setup is a pair of clusters in which Check finds nothing, until a test changes it.
type setup struct {
	options                inspect.CheckOptions
	upperClass, lowerClass *storagev1.StorageClass
	node                   *corev1.Node
	driver                 *storagev1.CSIDriver
	above                  []runtime.Object
	snapshotDriver         string
	// denied is a request, as verb and resource, that is refused.
	denied        string
	swapped, same bool
	// scope is the Namespace of both clusters.
	scope string
	// asked is what each side's access reviews were about.
	asked map[string]sets.Set[string]
	// askedIn is the side, resource and namespace of those that named a namespace.
	askedIn sets.Set[string]
}

func newSetup() *setup {
	return &setup{
		options: inspect.CheckOptions{
			Syncer:  syncer.Options{Owner: owner, Nodes: []string{"virtual"}, Classes: map[string]string{"edge": "ssd"}},
			Account: cache.NewObjectName("tandem", "syncer"),
		},
		upperClass: &storagev1.StorageClass{
			ObjectMeta: metav1.ObjectMeta{Name: "edge"}, Provisioner: syncer.StandInDriver, VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer),
		},
		lowerClass:     &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "ssd"}, Provisioner: driver},
		node:           &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "virtual", Labels: map[string]string{corev1.LabelHostname: "virtual"}}},
		driver:         &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: syncer.StandInDriver}, Spec: storagev1.CSIDriverSpec{AttachRequired: ptr.To(false)}},
		snapshotDriver: syncer.StandInDriver,
		asked:          map[string]sets.Set[string]{"upper": {}, "lower": {}},
		askedIn:        sets.New[string](),
	}
}

func (s *setup) cluster(side, snapshotDriver string, objects ...runtime.Object) syncer.Cluster {
	client := fake.NewSimpleClientset(append(objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "kube-system", UID: types.UID(side)}})...)
	allow := func(a *authorizationv1.ResourceAttributes) authorizationv1.SubjectAccessReviewStatus {
		resource := strings.TrimSuffix(a.Resource+"/"+a.Subresource, "/")
		s.asked[side].Insert(a.Verb + " " + a.Group + " " + resource)
		if a.Namespace != "" {
			s.askedIn.Insert(side + " " + resource + " " + a.Namespace)
		}
		return authorizationv1.SubjectAccessReviewStatus{Allowed: a.Verb+" "+resource != s.denied}
	}
	client.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		create, isCreate := action.(clienttesting.CreateActionImpl)
		if action.GetVerb()+" "+action.GetResource().Resource == s.denied {
			return true, nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "", errors.New("no"))
		} else if !isCreate {
			return false, nil, nil
		}
		if own, isOwn := create.Object.(*authorizationv1.SelfSubjectAccessReview); isOwn {
			return true, &authorizationv1.SelfSubjectAccessReview{Status: allow(own.Spec.ResourceAttributes)}, nil
		}
		return true, &authorizationv1.SubjectAccessReview{Status: allow(create.Object.(*authorizationv1.SubjectAccessReview).Spec.ResourceAttributes)}, nil
	})
	classes := schema.GroupVersionResource{Group: "snapshot.storage.k8s.io", Version: "v1", Resource: "volumesnapshotclasses"}
	class := &unstructured.Unstructured{}
	class.SetGroupVersionKind(classes.GroupVersion().WithKind("VolumeSnapshotClass"))
	class.SetName("nightly")
	class.Object["driver"] = snapshotDriver
	return syncer.Cluster{Client: client, Namespace: s.scope, Dynamic: dynamicfake.NewSimpleDynamicClient(runtime.NewScheme(), class)}
}

func (s *setup) check(t *testing.T) ([]inspect.Finding, error) {
	upper := s.cluster("upper", s.snapshotDriver, append(s.above, s.upperClass, s.node, s.driver)...)
	lower := s.cluster("lower", driver, s.lowerClass)
	if s.swapped {
		upper, lower = lower, upper
	} else if s.same {
		lower = upper
	}
	return inspect.Check(t.Context(), upper, lower, s.options)
}

func (s *setup) publish() {
	s.above = append(s.above, &storagev1.CSIStorageCapacity{
		ObjectMeta: metav1.ObjectMeta{Namespace: "tandem", Name: "room", Labels: map[string]string{"tandem.internal/owner": owner}}, StorageClassName: "edge",
	})
}

func (s *setup) addVolume(owner, lowerCluster string) {
	s.above = append(s.above, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{
		Name: "v", Labels: map[string]string{"tandem.internal/owner": owner},
		Annotations: map[string]string{"tandem.internal/record": fmt.Sprintf(`{"version":2,"self":"v","upperCluster":"upper","lowerCluster":%q}`, lowerCluster)},
	}})
}

func (s *setup) addDeployment(secret string, args ...string) {
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{
		Namespace: "tandem", Name: "syncer", Labels: map[string]string{"app.kubernetes.io/name": "tandem-syncer"},
	}}
	d.Spec.Template.Spec = corev1.PodSpec{
		Containers: []corev1.Container{{Args: args}},
		Volumes: []corev1.Volume{{
			Name: "lower", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret}},
		}},
	}
	s.above = append(s.above, d)
}

// install adds our Deployment, and a Secret whose kubeconfig has the given user.
func (s *setup) install(secret, user, tokenFile string) {
	s.addDeployment(secret, "--owner="+owner)
	kubeconfig := "{current-context: c, contexts: [{name: c, context: {user: u}}], users: [{name: u, user: {" + user + "}}]}"
	s.above = append(s.above, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "tandem", Name: secret},
		Data:       map[string][]byte{"kubeconfig": []byte("---\n" + kubeconfig), "token": []byte(tokenFile)},
	})
}

func tokenFor(left time.Duration) string {
	return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, time.Now().Add(left).Unix())) + ".c2ln"
}

func TestCheckFindsEachMistakeAndGivesItsFix(t *testing.T) {
	capacity, on := &syncer.CapacityOptions{Namespace: "tandem"}, ptr.To(true)
	for want, change := range map[string]func(*setup){
		`^$`: func(*setup) {},
		`^()$`: func(s *setup) {
			s.publish()
			s.options.Syncer.Capacity, s.driver.Spec.StorageCapacity = capacity, on
		},
		`^Error the clusters are swapped, as class edge .*\n$`:     func(s *setup) { s.swapped = true },
		`^Error the clusters are swapped, as upper volume v .*\n$`: func(s *setup) { s.swapped = true; s.addVolume(owner, "lower") },
		`^Error .* are the same one`:                               func(s *setup) { s.same = true },
		`^Error .* made in another lower cluster`:                  func(s *setup) { s.addVolume(owner, "elsewhere") },
		`^Warning nothing is owned .* "edge-2" serves`:             func(s *setup) { s.addVolume("edge-2", "lower") },
		`^Error upper class edge does not exist`:                   func(s *setup) { s.upperClass.Name = "other" },
		`^Warning .* may serve its claims too`:                     func(s *setup) { s.upperClass.Provisioner = driver },
		`^Error .* gets no capacity`:                               func(s *setup) { s.upperClass.Provisioner, s.options.Syncer.Capacity = syncer.Provisioner, capacity },
		`^Warning upper class edge binds at once`:                  func(s *setup) { s.upperClass.VolumeBindingMode = nil },
		`^Warning lower class ssd does not exist`:                  func(s *setup) { s.lowerClass.Name = "other" },
		`^Warning .* allows expansion.*patch storageclass edge`:    func(s *setup) { s.upperClass.AllowVolumeExpansion = on },
		`^Error node virtual lacks .*label --overwrite node`:       func(s *setup) { s.node.Labels = nil },
		`^Warning node later does not exist`:                       func(s *setup) { s.options.Syncer.Nodes = []string{"virtual", "later"} },
		`^Warning no node has the labels a=b`: func(s *setup) {
			s.options.Syncer.Nodes, s.options.Syncer.NodeSelector = nil, map[string]string{"a": "b"}
		},
		`^Warning .* choose node real`: func(s *setup) { s.above = append(s.above, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "real"}}) },
		`^Error the allowedTopologies`: func(s *setup) {
			s.upperClass.AllowedTopologies = []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: "a", Values: []string{"b"}}}}}
		},
		`^()()$`:   func(s *setup) { s.install("lower-kubeconfig-"+owner, "tokenFile: token", tokenFor(31*24*time.Hour)) },
		`^()()()$`: func(s *setup) { s.install("lower-kubeconfig-"+owner, "token: not.a.jwt", "") },
		`^Warning the lower token in Secret tandem/\S+ expires at .*install credential.*\n$`: func(s *setup) {
			s.install("lower-kubeconfig-"+owner, "tokenFile: token", tokenFor(29*24*time.Hour))
		},
		`^Error the lower token .* expired at .*kubeconfig that this Secret is made from.*\n$`: func(s *setup) {
			s.install("lower-kubeconfig-h4sh", "token: "+tokenFor(-time.Minute), "")
		},
		`^Error Secret tandem/gone does not exist`: func(s *setup) { s.addDeployment("gone", "--owner="+owner) },
		`^Warning the given lower token expires`:   func(s *setup) { s.options.LowerToken = tokenFor(time.Hour) },
		`^Error Deployment syncer serves upper class edge too.*--class-nodes.*\n$`: func(s *setup) {
			s.addDeployment("theirs", "--owner=edge-2", "--node-label=type=virtual-kubelet", "--class=edge=fast")
			theirs := metav1.ObjectMeta{Name: "edge-2", Labels: map[string]string{"type": "virtual-kubelet"}}
			s.above = append(s.above, &corev1.Node{ObjectMeta: theirs})
			ours := []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelHostname, Values: []string{"virtual"}}}
			s.upperClass.AllowedTopologies = []corev1.TopologySelectorTerm{{MatchLabelExpressions: ours}}
		},
		`^Error CSIDriver \S+ does not exist.*deploy/upper.yaml`:          func(s *setup) { s.driver.Name = "other" },
		`^Error .* attachRequired on.*deploy/upper.yaml`:                  func(s *setup) { s.driver.Spec.AttachRequired = nil },
		`^Warning .* storageCapacity off.*upper-capacity-on.yaml`:         func(s *setup) { s.publish(); s.options.Syncer.Capacity = capacity },
		`^Warning .* do not keep up to date`:                              func(s *setup) { s.publish() },
		`^Error .* storageCapacity on.*"storageCapacity":false`:           func(s *setup) { s.driver.Spec.StorageCapacity = on },
		`^Warning .* storageCapacity on.*Start the syncer`:                func(s *setup) { s.driver.Spec.StorageCapacity, s.options.Syncer.Capacity = on, capacity },
		`^Error upper snapshot class a .*\nError lower snapshot class b `: func(s *setup) { s.options.Syncer.SnapshotClasses = map[string]string{"a": "b"} },
		`^Error upper snapshot class nightly names the driver`: func(s *setup) {
			s.options.Syncer.SnapshotClasses, s.snapshotDriver = map[string]string{"nightly": "nightly"}, driver
		},
		`^Error in the lower cluster, service account tandem/syncer may not: create namespaces .*deploy/lower.yaml.*\n$`: func(s *setup) { s.denied = "create namespaces" },
		`^Error in the upper cluster, the given credentials may not: patch events`:                                       func(s *setup) { s.denied, s.options.Account = "patch events", cache.ObjectName{} },
		`^Warning the CSIDriver and published capacity could not be checked.*\n$`:                                        func(s *setup) { s.denied = "get csidrivers" },
	} {
		s := newSetup()
		change(s)
		findings, err := s.check(t)
		var got strings.Builder
		for _, f := range findings {
			fmt.Fprintln(&got, f.Severity, f.Problem, f.Fix)
			if f.Fix.Text == "" {
				t.Errorf("%s has no fix", f.Problem)
			}
		}
		if err != nil || !regexp.MustCompile(want).MatchString(got.String()) {
			t.Errorf("want %s, got error %v and:\n%s", want, err, &got)
		}
	}
}

func TestCheckRefusesWhatNewRefuses(t *testing.T) {
	s := newSetup()
	s.options.Syncer.Owner = "a/b"
	if _, err := s.check(t); err == nil || !strings.Contains(err.Error(), "Options.Owner") {
		t.Errorf("got error %v", err)
	}
}

func TestCheckAsksForExactlyWhatTheManifestsGrant(t *testing.T) {
	for manifests, change := range map[string]func(*inspect.CheckOptions){
		"":                                func(*inspect.CheckOptions) {},
		"upper-leader-election":           func(o *inspect.CheckOptions) { o.LeaseNamespace = "tandem" },
		"upper-projection":                func(o *inspect.CheckOptions) { o.WatchesPods = true },
		"lower-projection":                func(o *inspect.CheckOptions) { o.Syncer.Projection = &syncer.ProjectionOptions{} },
		"upper-capacity lower-capacity":   func(o *inspect.CheckOptions) { o.Syncer.Capacity = &syncer.CapacityOptions{Namespace: "tandem"} },
		"upper-snapshots lower-snapshots": func(o *inspect.CheckOptions) { o.Syncer.SnapshotClasses = map[string]string{"nightly": "nightly"} },
	} {
		s := newSetup()
		s.denied = "create subjectaccessreviews" // The client's own permissions are then asked about.
		change(&s.options)
		_, err := s.check(t)
		must(t, err)
		for side, asked := range s.asked {
			granted := grantedBy(t, slices.DeleteFunc(strings.Fields("upper lower "+manifests), func(name string) bool { return !strings.HasPrefix(name, side) }))
			if !asked.Equal(granted) {
				t.Errorf("%s, %q: these are asked for or granted, and not both: %q", side, manifests, sets.List(asked.SymmetricDifference(granted)))
			}
		}
	}
}

func TestCheckAsksInTheNamespacesThatTheOptionsName(t *testing.T) {
	s := newSetup()
	s.scope, s.options.LeaseNamespace = "team", "election"
	s.options.Syncer.Capacity = &syncer.CapacityOptions{Namespace: "room"}
	s.options.Syncer.SnapshotClasses = map[string]string{"nightly": "nightly"}
	s.options.Syncer.DisableNamespaceCreation = true
	_, err := s.check(t)
	must(t, err)
	want := sets.New("upper leases election", "upper csistoragecapacities room", "upper persistentvolumeclaims/status team")
	for _, side := range []string{"upper", "lower"} {
		want.Insert(side + " leases kube-public")
		for _, resource := range []string{"persistentvolumeclaims", "events", "pods", "volumesnapshots"} {
			want.Insert(side + " " + resource + " team")
		}
	}
	if !s.askedIn.Equal(want) {
		t.Errorf("these are asked for or wanted, and not both: %q", sets.List(s.askedIn.SymmetricDifference(want)))
	}
	if s.asked["lower"].Has("create  namespaces") {
		t.Error("it asks to create namespaces, which the options disable")
	}
}

func grantedBy(t *testing.T, manifests []string) sets.Set[string] {
	granted := sets.New[string]()
	for _, name := range manifests {
		text, err := os.ReadFile("../../deploy/" + name + ".yaml")
		must(t, err)
		for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
			var role rbacv1.Role
			err := decoder.Decode(&role)
			if errors.Is(err, io.EOF) {
				break
			}
			must(t, err)
			for _, rule := range role.Rules {
				for _, resource := range rule.Resources {
					for _, verb := range rule.Verbs {
						granted.Insert(verb + " " + rule.APIGroups[0] + " " + resource)
					}
				}
			}
		}
	}
	return granted
}
