package harness_test

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

var cluster *harness.Cluster

func TestMain(m *testing.M) {
	harness.Main(m, func(ctx context.Context) (teardown func(), err error) {
		cluster, err = harness.Start(ctx, harness.Options{})
		return cluster.Stop, err
	})
}

func TestRestartedAPIServerKeepsItsObjects(t *testing.T) {
	namespace := cluster.Namespace(t)
	if err := cluster.RestartAPIServer(); err != nil {
		t.Fatal(err)
	}
	if _, err := cluster.Client.CoreV1().Namespaces().Get(t.Context(), namespace, metav1.GetOptions{}); err != nil {
		t.Fatal(err)
	}
}
