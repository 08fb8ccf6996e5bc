package placement

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// deny gives the syncer an account in one cluster that has the manifests' permissions, less those for some resources.
func (l *link) deny(s *site, resources ...string) (grant func()) {
	f, rbac := l.f, s.Client.RbacV1()
	f.Helper()
	roles, account := []string{"lower", "lower-capacity"}, &l.account.below
	if s == upper {
		roles, account = []string{"upper"}, &l.account.above
	}
	all := []rbacv1.PolicyRule{{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: []string{"*"}}}
	for _, name := range roles {
		all = append(all, need(rbac.ClusterRoles().Get(f.Context(), "tandem-syncer-"+name, metav1.GetOptions{}))(f).Rules...)
	}
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: f.id}}
	for _, rule := range all {
		rule.Resources = slices.DeleteFunc(slices.Clone(rule.Resources), func(r string) bool { return slices.Contains(resources, r) })
		if len(rule.Resources) > 0 {
			role.Rules = append(role.Rules, rule)
		}
	}
	role = need(rbac.ClusterRoles().Create(f.Context(), role, metav1.CreateOptions{}))(f)
	need(rbac.ClusterRoleBindings().Create(f.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: f.id}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: f.id},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: f.id}},
	}, metav1.CreateOptions{}))(f)

	*account = rest.CopyConfig(s.Config)
	(*account).Impersonate.UserName = f.id
	client := need(kubernetes.NewForConfig(*account))(f)
	f.await("the binding to take effect", func() error {
		_, err := client.StorageV1().StorageClasses().List(f.Context(), metav1.ListOptions{Limit: 1})
		return err
	})
	for _, resource := range resources {
		l.excused = append(l.excused, "list "+resource, "watch "+resource)
	}
	return func() {
		role.Rules = all
		need(rbac.ClusterRoles().Update(f.Context(), role, metav1.UpdateOptions{}))(f)
	}
}

// awaitSaidOnce waits for an Event of the syncer's about itself, and checks that it is the only one with the text.
func (l *link) awaitSaidOnce(text string) {
	l.f.Helper()
	l.f.await("one Event with "+text, func() error {
		var times int32
		for _, e := range need(upper.Client.CoreV1().Events("").List(l.f.Context(), metav1.ListOptions{}))(l.f).Items {
			if e.InvolvedObject.Kind == "CSIDriver" && strings.Contains(e.Message, l.node) && strings.Contains(e.Message, text) {
				times += max(e.Count, 1)
			}
		}
		return is(times, 1)
	})
}

func TestWithoutTheRightToPodsOnlyACloneWaitsAndSaysWhatToApply(t *testing.T) {
	t.Parallel()
	for manifest, s := range map[string]*site{"deploy/upper.yaml": upper, "deploy/lower.yaml": untracked} {
		t.Run(s.name, func(t *testing.T) {
			f := setUp(t)
			l := f.link(untracked, nil).withDefaults()
			l.options.Patience = shortPatience
			grant := l.deny(s, "pods")
			l.start().addSource("source")
			f.addClaim("clone", cloneOf("source"))
			f.addPod("copy", "clone")
			f.awaitEvent("clone", "PlaceholderFailed", "apply "+manifest)

			f.addPodWithClaims("plain", "plain")
			f.awaitScheduled("plain", l)
			f.check("the clone", is(f.claimIn(upper, "clone").Status.Phase, corev1.ClaimPending))

			grant()
			f.awaitScheduled("copy", l)
			l.checkHolds("clone", "source")
		})
	}
}

func TestClaimsAreServedWithoutTheRightToReadLowerNodesOrCSIDrivers(t *testing.T) {
	f := setUp(t)
	l := f.link(tracked, nil)
	l.deny(tracked, "nodes", "csidrivers")
	l.setRoom(10 * gi)
	l.start().awaitRoom("10Gi", "20Gi")
	for _, name := range []string{"first", "second"} {
		f.addPodWithClaims(name, name)
		f.awaitScheduled(name, l)
	}
	f.check("disks", is(len(l.disks()), 2))
	l.awaitSaidOnce("may not read nodes")
	l.awaitSaidOnce("cannot watch nodes")
	l.awaitSaidOnce("cannot watch CSIDrivers")
}
