package harness

import (
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
