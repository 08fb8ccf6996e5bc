package record

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

// UpperContent is kept on an upper VolumeSnapshotContent. It is stored before anything is made below.
type UpperContent struct {
	header
	// UID is the content's own. One with another has been restored or copied.
	UID          types.UID `json:"uid"`
	LowerCluster types.UID `json:"lowerCluster,omitempty"`
	// LowerNamespace is where the content's own lower snapshot is.
	LowerNamespace string `json:"lowerNamespace"`
	// Take is zero for a content that was created with a handle.
	Take Take `json:"take,omitzero"`
	// Driver and Handle are the lower driver's names for the data, for a person to find it by should the lower content be
	// deleted. The syncer never acts on them: whoever may create an upper content can write any.
	Driver string `json:"driver,omitempty"`
	Handle string `json:"handle,omitempty"`
}

// Take says how a new snapshot is taken.
type Take struct {
	// Content is the UID of the one upper content that may take it. A later one would get other data.
	Content types.UID `json:"content"`
	// Namespace, Snapshot and Claim name the lower snapshot and its source, and Disk is the handle which that must have.
	Namespace string `json:"namespace"`
	Snapshot  string `json:"snapshot"`
	Claim     string `json:"claim"`
	Disk      string `json:"disk"`
}

// LowerContent is kept on the lower VolumeSnapshotContent that has a snapshot's data.
type LowerContent struct {
	header
	Holders []ContentHolder `json:"holders,omitempty"`
}

// ContentHolder is an upper content that a snapshot's data is kept for.
type ContentHolder struct {
	Cluster types.UID `json:"cluster"`
	Name    string    `json:"name"`
	UID     types.UID `json:"uid"`
	// Keeps says that the data is retained for good. No new record has it: the next write removes LabelFormerPolicy instead.
	Keeps bool `json:"keeps,omitempty"`
}

// Mark stores the record on an upper content, which makes it the owner's.
func (r UpperContent) Mark(meta *metav1.ObjectMeta, owner string) {
	mark(meta, LabelOwner, owner, AnnRecord, &r)
}

// Mark stores the record on a lower content. In a chain of clusters that is an upper content too, so the keys are others.
func (r LowerContent) Mark(meta *metav1.ObjectMeta, owner string) {
	mark(meta, LabelDiskOwner, owner, AnnDiskRecord, &r)
	meta.Labels[LabelRecordDigest] = Digest(meta.Annotations[AnnDiskRecord])
}

// Overwritten reports whether a lower content's record is not the last one that was written.
func Overwritten(content metav1.Object) bool {
	return content.GetLabels()[LabelRecordDigest] != Digest(content.GetAnnotations()[AnnDiskRecord])
}

// UpperContent reads the record of an upper content. It also returns one that was copied from another object, since
// that shows that the snapshot has been taken already.
func (r *Reader) UpperContent(content metav1.Object) (*UpperContent, error) {
	return readAny[UpperContent](r, content, AnnRecord)
}

// LowerContent reads the record of a lower content. One that was overwritten with nothing has no holders.
func (r *Reader) LowerContent(content metav1.Object) (*LowerContent, error) {
	if content.GetAnnotations()[AnnDiskRecord] == "" {
		return &LowerContent{}, nil
	}
	return read[LowerContent](r, content, AnnDiskRecord)
}

// Handle is what an upper content calls a snapshot.
type Handle struct {
	Owner, LowerContent string
	// Data is the digest of the lower driver's name and handle, so that a later content of that name is not taken for it.
	Data string
}

func (h Handle) String() string { return h.Owner + "/" + h.LowerContent + "/" + h.Data }

// ParseHandle returns the zero Handle for a text that no syncer has made.
func ParseHandle(text string) Handle {
	parts := strings.Split(text, "/")
	if len(parts) != 3 || len(validation.IsDNS1123Subdomain(parts[1])) > 0 {
		return Handle{}
	}
	return Handle{parts[0], parts[1], parts[2]}
}

// LowerSnapshotName is the name of an upper content's own lower snapshot. source is the handle that it was created with.
func LowerSnapshotName(owner string, upperCluster types.UID, content, source, lowerNamespace string) string {
	return "tandem-" + Digest(owner, string(upperCluster), content, source, lowerNamespace)
}
