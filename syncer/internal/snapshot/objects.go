package snapshot

import (
	"cmp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/record"
)

// The snapshot controller's keys. It leaves removing the finalizers to the driver's side.
const (
	annBeingCreated      = "snapshot.storage.kubernetes.io/volumesnapshot-being-created"
	annBeingDeleted      = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"
	annModeChange        = "snapshot.storage.kubernetes.io/allow-volume-mode-change"
	labelManagedBy       = "snapshot.storage.kubernetes.io/managed-by"
	boundProtection      = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection"
	groupBoundProtection = "groupsnapshot.storage.kubernetes.io/volumegroupsnapshotcontent-bound-protection"
)

// Short names for the two kinds that nearly every line handles.
type (
	pvc = corev1.PersistentVolumeClaim
	pv  = corev1.PersistentVolume
)

type policy string

const (
	policyDelete policy = "Delete"
	policyRetain policy = "Retain"
)

// volumeSnapshot and content have the fields that the syncer uses. All writes to existing objects are patches, so the
// others are left alone. Beyond the metadata they hold no pointer, and are copied by assignment.
type volumeSnapshot struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Source struct {
			Claim   string `json:"persistentVolumeClaimName,omitempty"`
			Content string `json:"volumeSnapshotContentName,omitempty"`
		} `json:"source"`
		Class string `json:"volumeSnapshotClassName,omitempty"`
	} `json:"spec"`
	Status struct {
		Content string  `json:"boundVolumeSnapshotContentName,omitempty"`
		Ready   bool    `json:"readyToUse,omitempty"`
		Error   failure `json:"error,omitzero"`
	} `json:"status,omitzero"`
}

type content struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Ref    corev1.ObjectReference `json:"volumeSnapshotRef"`
		Policy policy                 `json:"deletionPolicy"`
		Driver string                 `json:"driver"`
		Class  string                 `json:"volumeSnapshotClassName,omitempty"`
		Source struct {
			Volume   string `json:"volumeHandle,omitempty"`
			Snapshot string `json:"snapshotHandle,omitempty"`
		} `json:"source"`
		VolumeMode corev1.PersistentVolumeMode `json:"sourceVolumeMode,omitempty"`
	} `json:"spec"`
	Status contentStatus `json:"status,omitzero"`
}

type contentStatus struct {
	Handle       string  `json:"snapshotHandle,omitempty"`
	CreationTime int64   `json:"creationTime,omitempty"`
	RestoreSize  int64   `json:"restoreSize,omitempty"`
	Ready        bool    `json:"readyToUse"`
	Error        failure `json:"error,omitzero"`
}

type failure struct {
	Message string `json:"message,omitempty"`
	// Without Time, the snapshot controller passes only a content's first error on to its snapshot.
	Time string `json:"time,omitempty"`
}

func (s *volumeSnapshot) DeepCopyObject() runtime.Object {
	clone := *s
	clone.ObjectMeta = *s.DeepCopy()
	return &clone
}

func (c *content) DeepCopy() *content {
	clone := *c
	clone.ObjectMeta = *c.ObjectMeta.DeepCopy()
	return &clone
}

func (c *content) DeepCopyObject() runtime.Object { return c.DeepCopy() }

// handle is "" until the snapshot exists.
func (c *content) handle() string { return cmp.Or(c.Spec.Source.Snapshot, c.Status.Handle) }

// upperHandle is what an owner's upper contents call a lower content's data. It is "" while the lower driver has given no handle.
func (c *content) upperHandle(owner string) string {
	if c.handle() == "" {
		return ""
	}
	return record.Handle{Owner: owner, LowerContent: c.Name, Data: record.Digest(c.Spec.Driver, c.handle())}.String()
}

// cut reports whether the driver has answered with a handle, and its sidecar has finished writing that down.
func (c *content) cut() bool {
	return c.handle() != "" && !metav1.HasAnnotation(c.ObjectMeta, annBeingCreated)
}

func (c *content) snapshotName() cache.ObjectName {
	return cache.NewObjectName(c.Spec.Ref.Namespace, c.Spec.Ref.Name)
}

// boundTo reports whether the content names this very snapshot.
func (c *content) boundTo(s *volumeSnapshot) bool {
	return s != nil && c.snapshotName() == cache.MetaObjectToName(s) && c.Spec.Ref.UID == s.UID
}

// contentName is the content that a snapshot has, or that the snapshot controller will give it.
func (s *volumeSnapshot) contentName() string {
	return cmp.Or(s.Status.Content, s.Spec.Source.Content, "snapcontent-"+string(s.UID))
}

// madeFor names the upper content that a lower snapshot or an alias was made for.
func madeFor(obj metav1.Object) (upperCluster types.UID, content string) {
	id, name, _ := strings.Cut(obj.GetAnnotations()[record.AnnUpperContent], "/")
	return types.UID(id), name
}

// asked reports whether csi-snapshotter would act on the content's deletion: the snapshot controller has asked for it, or
// the content came with its handle and was never bound.
func (c *content) asked() bool {
	return metav1.HasAnnotation(c.ObjectMeta, annBeingDeleted) || c.Spec.Source.Snapshot != "" && c.Spec.Ref.UID == ""
}

// unwanted reports whether csi-snapshotter would destroy the content's data.
func (c *content) unwanted() bool {
	return record.Terminating(c) && c.asked() && c.Spec.Policy == policyDelete
}

// allowsModeChange reports whether an administrator has agreed to restores with another volume mode.
func (c *content) allowsModeChange() bool {
	allowed, _ := strconv.ParseBool(c.Annotations[annModeChange])
	return allowed
}
