package placement

import (
	"context"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/tandem/tandem/syncer/internal/cluster"
)

// withLowerNode returns a controller whose lower cluster has one node, with the labels gpu and zone.
func withLowerNode(config Config) (*Controller, *fake.Clientset) {
	client := fake.NewClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: "worker", Labels: map[string]string{corev1.LabelHostname: "worker", "gpu": "yes", "zone": "north"},
	}})
	return &Controller{Config: config, lower: &cluster.Cluster{Client: client}}, client
}

// podWith takes the fields of a pod's spec in YAML's flow style, with short names for the longest keys.
func podWith(t *testing.T, fields string) *pod {
	t.Helper()
	long := strings.NewReplacer("\t", " ", "HOST", corev1.LabelHostname, "SPREAD", "topologySpreadConstraints",
		"REQUIRED", "requiredDuringSchedulingIgnoredDuringExecution", "PREFERRED", "preferredDuringSchedulingIgnoredDuringExecution")
	p := &pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "db"}}}
	if err := yaml.UnmarshalStrict([]byte(long.Replace("{"+fields+"}")), &p.Spec); err != nil {
		t.Fatal(err)
	}
	return p
}

func checkShape(t *testing.T, c *Controller, upper, want *pod) {
	t.Helper()
	before := upper.DeepCopy()
	got, err := c.shapeFor(t.Context(), NewGroup(upper), nil)
	if err != nil || !equality.Semantic.DeepEqual(got, want) {
		t.Errorf("got error %v and\n%v\nwant\n%v", err, got, want)
	}
	if !equality.Semantic.DeepEqual(upper, before) {
		t.Error("the informer's pod was changed")
	}
}

func TestShapeKeepsTheRulesThatHoldBelow(t *testing.T) {
	terms := func(terms string) string {
		return "affinity: {nodeAffinity: {REQUIRED: {nodeSelectorTerms: [" + terms + "]}}}"
	}
	const (
		gpu, virtual = "{key: gpu, operator: Exists}", "{key: type, operator: Exists}"
		anyNode      = "affinity: {nodeAffinity: {}}"
		unchanged    = "unchanged"
	)
	for name, c := range map[string]struct{ upper, want string }{
		"a selector":                 {"nodeSelector: {gpu: big, type: virtual, HOST: edge}", "nodeSelector: {gpu: big}"},
		"tolerations":                {"tolerations: [{key: gpu, operator: Exists}]", unchanged},
		"a term":                     {terms("{matchExpressions: [" + gpu + ", " + virtual + "]}"), terms("{matchExpressions: [" + gpu + "]}")},
		"one of two terms is left":   {terms("{matchExpressions: [" + gpu + "]}, {matchExpressions: [" + virtual + "]}"), anyNode},
		"a DaemonSet's node":         {terms("{matchFields: [{key: metadata.name, operator: In, values: [edge]}]}"), anyNode},
		"a preference":               {"affinity: {nodeAffinity: {PREFERRED: [{preference: {matchExpressions: [" + gpu + "]}}]}}", unchanged},
		"spread":                     {"SPREAD: [{topologyKey: type}, {topologyKey: zone}]", "SPREAD: [{topologyKey: zone}]"},
		"spread over hosts":          {"SPREAD: [{topologyKey: HOST}]", unchanged},
		"keys that have been merged": {"SPREAD: [{topologyKey: zone, matchLabelKeys: [app]}]", "SPREAD: [{topologyKey: zone}]"},
		"affinity to pods": {
			"affinity: {podAffinity: {REQUIRED: [{topologyKey: type}, {topologyKey: HOST, matchLabelKeys: [app]}]}}",
			"affinity: {podAffinity: {REQUIRED: [{topologyKey: HOST}]}}",
		},
		"anti-affinity": {
			"affinity: {podAntiAffinity: {PREFERRED: [{podAffinityTerm: {topologyKey: zone, matchLabelKeys: [app]}}]}}",
			"affinity: {podAntiAffinity: {PREFERRED: [{podAffinityTerm: {topologyKey: zone}}]}}",
		},
		"names of upper objects": {"nodeName: edge, serviceAccountName: db, priorityClassName: high, schedulerName: other", ""},
		"a payload": {
			`hostNetwork: true, volumes: [{name: key, secret: {secretName: key}}], imagePullSecrets: [{name: registry}],
			initContainers: [{name: proxy, image: proxy, restartPolicy: Always, args: [run], resources: {limits: {cpu: 1}}}],
			containers: [{name: db, image: db, env: [{name: A}], ports: [{hostPort: 1}], resources: {requests: {cpu: 2}, claims: [{name: gpu}]}}]`,
			`imagePullSecrets: [{name: registry}],
			initContainers: [{name: proxy, image: proxy, restartPolicy: Always, resources: {limits: {cpu: 1}}}],
			containers: [{name: db, image: db, resources: {requests: {cpu: 2}}}]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.want == unchanged {
				c.want = c.upper
			}
			controller, _ := withLowerNode(Config{})
			checkShape(t, controller, podWith(t, c.upper), podWith(t, c.want))
		})
	}
}

func TestNoRuleIsDroppedBecauseTheNodesCouldNotBeRead(t *testing.T) {
	c, client := withLowerNode(Config{})
	outage := errors.New("no answer")
	client.PrependReactor("list", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, outage })
	if _, err := c.shapeFor(t.Context(), NewGroup(podWith(t, "nodeSelector: {gpu: big}")), nil); !errors.Is(err, outage) {
		t.Errorf("got error %v", err)
	}
}

func TestPlaceReplacesTheRulesAndOnlySuchRequestsAsItGives(t *testing.T) {
	upper := podWith(t, `nodeSelector: {gpu: big}, tolerations: [{operator: Exists}],
		initContainers: [{name: init, image: db}], containers: [{name: db, image: db, resources: {limits: {cpu: 2}}}, {name: log, image: db}]`)
	rules := Placement{Labels: upper.Labels, NodeSelector: map[string]string{"pool": "new"}, PriorityClassName: "low"}
	c, _ := withLowerNode(Config{Image: "pause", Place: func(context.Context, *pod) (Placement, error) { return rules, nil }})
	const placed = "nodeSelector: {pool: new}, priorityClassName: low, "
	checkShape(t, c, upper, podWith(t, placed+`initContainers: [{name: init, image: pause}],
		containers: [{name: db, image: pause, resources: {limits: {cpu: 2}}}, {name: log, image: pause}]`))

	rules.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("5")}
	checkShape(t, c, upper, podWith(t, placed+"containers: [{name: db, image: pause, resources: {requests: {cpu: 5}}}]"))
}
