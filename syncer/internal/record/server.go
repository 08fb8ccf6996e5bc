package record

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// ServerOf reads AnnServedBy. A value from before the claim was created has been copied from another, and counts as none.
func ServerOf(claim *pvc) (owner string, since time.Time) {
	owner, text, _ := strings.Cut(claim.Annotations[AnnServedBy], "/")
	since, err := time.Parse(time.RFC3339, text)
	if err != nil || since.Before(claim.CreationTimestamp.Time) {
		return "", time.Time{}
	}
	return owner, since
}

// SetServer writes AnnServedBy.
func SetServer(claim *pvc, owner string, now time.Time) {
	if created := claim.CreationTimestamp.Time; now.Before(created) {
		now = created // Our clock is behind the API server's.
	}
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, AnnServedBy, owner+"/"+now.UTC().Format(time.RFC3339))
}

// HandBack removes what ties an unbound upper claim to one lower cluster.
func HandBack(claim *pvc) {
	delete(claim.Annotations, volumehelper.AnnSelectedNode)
	delete(claim.Annotations, AnnServedBy)
}
