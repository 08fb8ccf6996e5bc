package harness

import (
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/test/csidriver"
)

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Namespace makes a fresh namespace, named after the test, and returns its name. The namespace stays until the
// cluster stops: deleting one costs the control plane more than most tests do.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	prefix := notInName.ReplaceAllString(strings.ToLower(t.Name()), "-")
	prefix = prefix[:min(len(prefix), 30)]
	namespace, err := c.Client.CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: prefix + "-"}}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return namespace.Name
}

// AddNode adds a node that is Ready, untainted and large, with the given labels and kubernetes.io/hostname.
func (c *Cluster) AddNode(ctx context.Context, name string, labels map[string]string) error {
	room := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("1000"),
		corev1.ResourceMemory:           resource.MustParse("1Ti"),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"),
		corev1.ResourcePods:             resource.MustParse("10000"),
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()},
		}},
	}
	maps.Copy(node.Labels, labels)
	if _, err := c.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil {
		return err
	}
	return c.Untaint(ctx, name)
}

// Untaint removes a node's taints. Admission taints each new node as not ready, and the controller that would lift
// that does not run here.
func (c *Cluster) Untaint(ctx context.Context, node string) error {
	_, err := c.Client.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, []byte(`{"spec":{"taints":null}}`), metav1.PatchOptions{})
	return err
}

// AddAttributesClass adds a VolumeAttributesClass for a driver, in whichever API version this cluster has.
func (c *Cluster) AddAttributesClass(ctx context.Context, name, driver string) error {
	version := storagev1.GroupName + "/" + c.attributesClassVersion()
	body, err := json.Marshal(storagev1.VolumeAttributesClass{
		TypeMeta:   metav1.TypeMeta{APIVersion: version, Kind: "VolumeAttributesClass"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		DriverName: driver,
		Parameters: map[string]string{csidriver.ParamTier: name},
	})
	if err != nil {
		return err
	}
	return c.Client.StorageV1().RESTClient().Post().AbsPath("/apis", version, "volumeattributesclasses").
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(ctx).Error()
}

// ServesAttributesClasses says whether the stock CSI programs apply attributes classes here. They know only the v1 API.
func (c *Cluster) ServesAttributesClasses() bool { return c.attributesClassVersion() == "v1" }

// RecoversFromFailedResize says whether this cluster lets a claim's request be lowered, and keeps allocatedResources
// and allocatedResourceStatuses. Stock clusters do from 1.32.
func (c *Cluster) RecoversFromFailedResize() bool { return c.Version.Minor() >= 32 }
