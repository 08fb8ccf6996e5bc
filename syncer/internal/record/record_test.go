package record_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

func claimWith(text string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "db", Annotations: map[string]string{record.AnnRecord: text}}}
}

func TestUnknownFieldsSurviveARewrite(t *testing.T) {
	claim := claimWith(`{"version":2,"self":"ns/db","later":[1],"binding":true,"holders":[{"cluster":"a","since":7}],"sent":{"request":"1Gi","iops":3}}`)
	stored, err := record.NewReader().LowerClaim(claim)
	if err != nil {
		t.Fatal(err)
	}
	changed := *stored
	changed.Binding, changed.Sent.Request, changed.Holders = false, "2Gi", stored.Holders.With(record.Holder{Cluster: "b"})
	changed.Mark(&claim.ObjectMeta, "edge")
	want := `{"holders":[{"cluster":"a","since":7},{"cluster":"b"}],"later":[1],"self":"ns/db","sent":{"iops":3,"request":"2Gi"},` +
		`"upperClaim":{"namespace":"","name":"","uid":""},"version":2}`
	if got := claim.Annotations[record.AnnRecord]; got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestRecordIsParsedOnceAndBelongsToOneObject(t *testing.T) {
	reader, claim := record.NewReader(), claimWith(`{"version":2,"self":"ns/db"}`)
	first, _ := reader.LowerClaim(claim)
	if second, _ := reader.LowerClaim(claim.DeepCopy()); first == nil || first != second {
		t.Errorf("got %p and %p", first, second)
	}
	claim.Name = "copy"
	if copied, err := reader.LowerClaim(claim); copied != nil || err != nil {
		t.Errorf("a copy gave %v, %v", copied, err)
	}
}

func TestOffersAreParsedStrictly(t *testing.T) {
	if offer, ok := record.ParseOffer("edge/shop/db"); !ok || offer.String() != "edge/shop/db" {
		t.Errorf("got %v, %v", offer, ok)
	}
	for _, value := range []string{"", "edge", "edge/db", "/shop/db", "edge//db", "edge/shop/", "edge/shop/db/x", "edge/Shop/db", "edge/shop/db ", strings.Repeat("e", 64) + "/shop/db"} {
		if _, ok := record.ParseOffer(value); ok {
			t.Errorf("%q passes", value)
		}
	}
}

func TestOtherToolsKeysAreKnownByTheirWholeDomain(t *testing.T) {
	for key, want := range map[string]bool{
		"meta.helm.sh/release-name": true, "helm.sh/resource-policy": true, "app.kubernetes.io/managed-by": true, "argocd.argoproj.io/tracking-id": true,
		"kustomize.toolkit.fluxcd.io/prune": true, "kapp.k14s.io/app": true, "velero.io/exclude-from-backup": true, "backup.velero.io/backup-volumes": true,
		"cdi.kubevirt.io/storage.import.endpoint": true, "k8s.io/CloneRequest": true,
		"app.kubernetes.io/name": false, "overwhelm.sh/x": false, "helm.sh": false, "helm.sh.example.com/x": false,
	} {
		if record.OfAnotherTool(key) != want {
			t.Errorf("%s: want %v", key, want)
		}
	}
}

func TestDriversKeysThatNameOtherDataStayUpstairs(t *testing.T) {
	for want, keys := range map[bool][]string{
		true: {
			"trident.netapp.io/cloneFromPVC", "trident.netapp.io/cloneFromSnapshot", "trident.netapp.io/cloneFromNamespace",
			"trident.netapp.io/cloneToNamespace", "trident.netapp.io/importOriginalName", "trident.netapp.io/importBackendUUID",
			"trident.netapp.io/shareFromPVC", "trident.netapp.io/shareToNamespace", "trident.netapp.io/mirrorRelationship",
			"csi.hpe.com/cloneOf", "csi.hpe.com/importVolAsClone", "csi.hpe.com/importVolumeName",
			"csi.huawei.com/manageVolumeName", "renamed.example.com/manageBackendName",
			"px/snapshot-source-pvc", "stork.libopenstorage.org/snapshot-source-namespace", "snapshot.alpha.kubernetes.io/snapshot",
			"nfs.io/storage-path", "democratic-csi.org/config",
		},
		false: {"trident.netapp.io/snapshotPolicy", "csi.hpe.com/description", "example.com/important", "example.com/shared", "cloneOf"},
	} {
		for _, key := range keys {
			if record.OfAnotherTool(key) != want {
				t.Errorf("%s: want %v", key, want)
			}
		}
	}
}
