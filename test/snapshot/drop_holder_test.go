package snapshot

import (
	"os"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/tandem/tandem/syncer"
)

// The syncer of the new cluster has not made any of these a holder when the old cluster is dropped.
func TestDropHolderSparesWhatIsBeingRestored(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	r := f.start()
	names := []string{"both", "volume-only", "claim-only", "by-name", "unwanted"}
	for _, name := range names {
		f.up.addClaim(name)
	}
	saved, files := map[string]object{}, map[string]string{}
	for _, name := range names {
		saved[name] = f.up.get(volumes, f.up.awaitBound(name).text("spec.volumeName"))
		f.down.write(name, "before")
		files[name] = f.down.fileOf(name)
	}
	r.stop()

	second := f.onThird(syncer.StandInDriver)
	must(t, third.AddNode(t.Context(), f.id, nil))
	for _, name := range []string{"both", "volume-only"} {
		unstructured.RemoveNestedField(saved[name].Object, "spec", "claimRef", "uid")
		second.restore(volumes, saved[name], saved[name].GetName(), "")
	}
	for _, name := range []string{"both", "claim-only"} {
		second.addClaim(name, toVolume(saved[name].GetName()))
	}
	second.addClaim("by-name") // Velero strips the volumeName if the policy is Delete.
	second.awaitBound("both")

	idle, err := syncer.New(third.unstarted(), lower.unstarted(), f.options)
	must(t, err)
	results, err := idle.DropHolder(t.Context(), syncer.DropHolderOptions{
		UpperCluster: f.up.get(namespaces, metav1.NamespaceSystem).GetUID(),
		Destroy:      []string{f.down.awaitBound("unwanted").text("spec.volumeName")},
	})
	must(t, err)
	equal(t, "results", len(results), len(names))
	for _, result := range results {
		equal(t, "the disk of "+result.LowerClaim.Name+" can be destroyed", result.Destroyable, result.LowerClaim.Name == "unwanted")
	}
	awaitGone(t, files["unwanted"])
	for _, name := range names[:4] {
		if _, err := os.Stat(files[name]); err != nil {
			t.Fatalf("the data of %s: %v", name, err)
		}
	}

	f.startWith(third.syncer, lower.syncer, f.options)
	second.awaitBound("claim-only")
	f.down.assertHolds("claim-only", "before")
}

// unstarted is a cluster as the command's --drop-holder has it: no informer runs.
func (s *site) unstarted() syncer.Cluster {
	client := kubernetes.NewForConfigOrDie(s.syncer)
	return syncer.Cluster{Client: client, Informers: informers.NewSharedInformerFactory(client, 0), Dynamic: s.dynamic}
}

func TestRetainOfADroppedHolderOutlivesIt(t *testing.T) {
	f := setUp(t, classes{}, classes{})
	first := f.start()
	f.up.addClaim("db")
	volume := f.up.awaitBound("db").text("spec.volumeName")
	f.down.write("db", "before")
	file, disk := f.down.fileOf("db"), f.down.awaitBound("db").text("spec.volumeName")
	second := f.onThird(syncer.StandInDriver)
	must(t, third.AddNode(t.Context(), f.id, nil))
	r := f.startWith(third.syncer, lower.syncer, f.options)
	second.addClaim("db", toVolume(volume))
	second.awaitEvent("db", "SharedDisk", "")
	f.up.patch(volumes, volume, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	f.down.awaitField(volumes, disk, "spec.persistentVolumeReclaimPolicy", "Retain")
	first.stop()

	_, err := r.DropHolder(t.Context(), syncer.DropHolderOptions{UpperCluster: f.up.get(namespaces, metav1.NamespaceSystem).GetUID()})
	must(t, err)
	second.remove(claims, "db")
	f.down.awaitCount(claims, 0)
	equal(t, "the disk's policy", f.down.awaitField(volumes, disk, "status.phase", "Released").text("spec.persistentVolumeReclaimPolicy"), "Retain")
	_, err = os.Stat(file)
	must(t, err)
}
