package fakecluster

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

// SnapshotAPI is the group and version of the resources that [Client.Dynamic] serves.
var SnapshotAPI = schema.GroupVersion{Group: "snapshot.storage.k8s.io", Version: "v1"}

// The names of those resources.
const (
	Snapshots       = "volumesnapshots"
	Contents        = "volumesnapshotcontents"
	SnapshotClasses = "volumesnapshotclasses"
)

// VolumeSnapshot has the fields that the controllers here act on. Any other is dropped, as a CRD's schema would.
type VolumeSnapshot struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Source struct {
			Claim   string `json:"persistentVolumeClaimName,omitempty"`
			Content string `json:"volumeSnapshotContentName,omitempty"`
		} `json:"source"`
		Class string `json:"volumeSnapshotClassName,omitempty"`
	} `json:"spec"`
	Status SnapshotStatus `json:"status,omitzero"`
}

// SnapshotStatus is a VolumeSnapshot's.
type SnapshotStatus struct {
	Content string        `json:"boundVolumeSnapshotContentName,omitempty"`
	Ready   bool          `json:"readyToUse"`
	Error   SnapshotError `json:"error,omitzero"`
}

// SnapshotError is the last error of a snapshot or a content.
type SnapshotError struct {
	Message string `json:"message,omitempty"`
	Time    string `json:"time,omitempty"`
}

// Content is a VolumeSnapshotContent.
type Content struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Ref    corev1.ObjectReference               `json:"volumeSnapshotRef"`
		Policy corev1.PersistentVolumeReclaimPolicy `json:"deletionPolicy"`
		Driver string                               `json:"driver"`
		Class  string                               `json:"volumeSnapshotClassName,omitempty"`
		Source struct {
			Volume   string `json:"volumeHandle,omitempty"`
			Snapshot string `json:"snapshotHandle,omitempty"`
		} `json:"source"`
	} `json:"spec"`
	Status ContentStatus `json:"status,omitzero"`
}

// ContentStatus is a Content's.
type ContentStatus struct {
	Handle       string        `json:"snapshotHandle,omitempty"`
	CreationTime int64         `json:"creationTime,omitempty"`
	RestoreSize  int64         `json:"restoreSize,omitempty"`
	Ready        bool          `json:"readyToUse"`
	Error        SnapshotError `json:"error,omitzero"`
}

// SnapshotClass is a VolumeSnapshotClass.
type SnapshotClass struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Driver            string                               `json:"driver"`
	Policy            corev1.PersistentVolumeReclaimPolicy `json:"deletionPolicy"`
}

// custom is an object of one of these kinds. Beyond its metadata it holds no pointer, and it travels as JSON.
type custom interface {
	Object
	customKind() string
}

func (*VolumeSnapshot) customKind() string { return "VolumeSnapshot" }
func (*Content) customKind() string        { return "VolumeSnapshotContent" }
func (*SnapshotClass) customKind() string  { return "VolumeSnapshotClass" }

// DeepCopyObject implements runtime.Object.
func (s *VolumeSnapshot) DeepCopyObject() runtime.Object {
	clone := *s
	s.DeepCopyInto(&clone.ObjectMeta)
	return &clone
}

// DeepCopyObject implements runtime.Object.
func (c *Content) DeepCopyObject() runtime.Object {
	clone := *c
	c.DeepCopyInto(&clone.ObjectMeta)
	return &clone
}

// DeepCopyObject implements runtime.Object.
func (c *SnapshotClass) DeepCopyObject() runtime.Object {
	clone := *c
	c.DeepCopyInto(&clone.ObjectMeta)
	return &clone
}

func customOverTheWire(obj custom) (Object, error) {
	data, err := json.Marshal(obj)
	if err != nil {
		return nil, err
	}
	received := emptyLike(obj)
	err = json.Unmarshal(data, received)
	received.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	return received, err
}

// VolumeSnapshots returns all snapshots, by namespace and name. They are read-only, as for Claims.
func (c *Cluster) VolumeSnapshots() []*VolumeSnapshot {
	return snapshot[*VolumeSnapshot](c, c.snapshots)
}

// Contents returns all snapshot contents, by name. They are read-only, as for Claims.
func (c *Cluster) Contents() []*Content { return snapshot[*Content](c, c.contents) }

// VolumeSnapshot returns one snapshot, or nil. It is read-only, as for Claims.
func (c *Cluster) VolumeSnapshot(namespace, name string) *VolumeSnapshot {
	found, _ := c.peek(c.snapshots, cache.NewObjectName(namespace, name)).view().(*VolumeSnapshot)
	return found
}

// Content returns one snapshot content, or nil. It is read-only, as for Claims.
func (c *Cluster) Content(name string) *Content {
	found, _ := c.peek(c.contents, cache.ObjectName{Name: name}).view().(*Content)
	return found
}
