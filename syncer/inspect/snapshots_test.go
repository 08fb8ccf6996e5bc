package inspect_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer/inspect"
	"github.com/tandem/tandem/syncer/internal/record"
)

func TestAliasThatIsLeftOverIsListedWithoutACommand(t *testing.T) {
	withSyncer(t, func(f *fixture) {
		system, err := f.upper.admin.CoreV1().Namespaces().Get(f.Context(), metav1.NamespaceSystem, metav1.GetOptions{})
		must(f.T, err)
		contents := f.lower.admin.Dynamic().Resource(fakecluster.SnapshotAPI.WithResource(fakecluster.Contents))
		for name, madeFor := range map[string]string{"ours": string(system.UID) + "/gone", "theirs": "second/gone", "plain": ""} {
			alias := &fakecluster.Content{ObjectMeta: metav1.ObjectMeta{Name: name}}
			alias.Annotations = map[string]string{record.AnnUpperContent: madeFor}
			alias.Spec.Policy, alias.Spec.Source.Snapshot = "Retain", "data"
			_, err = contents.Create(f.Context(), fakecluster.Unstructured(alias), metav1.CreateOptions{})
			must(f.T, err)
		}
		upper, lower := f.upper.Cluster, f.lower.Cluster
		upper.Dynamic, lower.Dynamic = f.upper.admin.Dynamic(), f.lower.admin.Dynamic()
		all, err := inspect.Orphans(f.Context(), upper, lower, owner)
		must(f.T, err)
		if len(all) != 1 || all[0].Name != "ours" || strings.Contains(all[0].WayBack.Text, "kubectl") {
			f.Errorf("got %+v", all)
		}
	})
}
