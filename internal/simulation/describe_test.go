package simulation

import (
	"fmt"
	"strings"

	"github.com/tandem/tandem/internal/fakecluster"
)

type described struct{ fakecluster.Object }

func (d described) String() string { return describe(d.Object) }

// describe gives what the steps show of an object.
func describe(obj fakecluster.Object) string {
	var text string
	switch obj := obj.(type) {
	case *pvc:
		text = fmt.Sprintf("claim %s/%s(%s) %s class=%s size=%s volume=%s node=%s for=%s", obj.Namespace, obj.Name, obj.UID, obj.Status.Phase,
			*obj.Spec.StorageClassName, obj.Spec.Resources.Requests.Storage(), obj.Spec.VolumeName, selectedNode(obj), obj.Annotations[keyUpperVolume])
		if holders := recordOf(obj).Holders; holders != nil {
			text += fmt.Sprint(" holders=", holders)
		}
		if source := obj.Spec.DataSource; source != nil {
			text += " from=" + source.Name
		}
	case *pv:
		text = fmt.Sprintf("volume %s(%s) %s %s", obj.Name, obj.UID, obj.Status.Phase, obj.Spec.PersistentVolumeReclaimPolicy)
		if ref := obj.Spec.ClaimRef; ref != nil {
			text += fmt.Sprintf(" claim=%s/%s(%s)", ref.Namespace, ref.Name, ref.UID)
		}
		if record := recordOf(obj); record.LowerClaim.UID != "" {
			text += fmt.Sprintf(" lower=%s disk=%s", record.LowerClaim.UID, record.LowerVolume.Name)
		}
		if obj.Annotations[keyLost] != "" {
			text += " lost"
		}
	case *volumeSnapshot:
		text = fmt.Sprintf("snapshot %s/%s(%s) %v %v", obj.Namespace, obj.Name, obj.UID, obj.Spec, obj.Status)
	case *content:
		text = fmt.Sprintf("content %s(%s) %s of=%v for=%s/%s(%s) %v %v %v", obj.Name, obj.UID, obj.Spec.Policy, obj.Spec.Source,
			obj.Spec.Ref.Namespace, obj.Spec.Ref.Name, obj.Spec.Ref.UID, obj.Status, obj.Labels, obj.Annotations)
	default:
		text = fmt.Sprintf("%T %s", obj, obj.GetName())
	}
	if terminating(obj) {
		text += " terminating, held by " + strings.Join(obj.GetFinalizers(), ",")
	}
	return text + " v" + obj.GetResourceVersion()
}
