package inspect

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// rule is what a syncer does with one resource, written as in kubectl auth can-i.
type rule struct{ resource, namespace, verbs string }

// grant is what one manifest in deploy/ allows. A test holds the two equal.
type grant struct {
	manifest string
	rules    []rule
}

const (
	claims           = "persistentvolumeclaims"
	volumes          = "persistentvolumes"
	storageClasses   = "storageclasses.storage.k8s.io"
	leases           = "leases.coordination.k8s.io"
	capacities       = "csistoragecapacities.storage.k8s.io"
	snapshots        = "volumesnapshots.snapshot.storage.k8s.io"
	snapshotContents = "volumesnapshotcontents.snapshot.storage.k8s.io"
	groupContents    = "volumegroupsnapshotcontents.groupsnapshot.storage.k8s.io"
)

func (c *checker) upperGrants() []grant {
	scope := c.clusters[Upper].Namespace
	all := []grant{{"upper", []rule{
		{claims, scope, "get list watch patch"}, {claims + "/status", scope, "patch"}, {volumes, "", "get list watch create patch delete"},
		{"namespaces", "", "list watch"}, {"nodes", "", "list watch"}, {storageClasses, "", "list watch"},
		{"events", scope, "create patch"}, {leases, metav1.NamespacePublic, "get list create update"}, {"pods", scope, "list watch"},
	}}}
	if c.LeaseNamespace != "" {
		all = append(all, grant{"upper-leader-election", []rule{{leases, c.LeaseNamespace, "get create update"}}})
	}
	if c.WatchesPods {
		all = append(all, grant{"upper-projection", []rule{{"pods", scope, "list watch"}}})
	}
	if capacity := c.Syncer.Capacity; capacity != nil {
		all = append(all, grant{"upper-capacity", []rule{{capacities, capacity.Namespace, "list watch create patch delete"}}})
	}
	if len(c.Syncer.SnapshotClasses) > 0 {
		all = append(all, grant{"upper-snapshots", []rule{
			{snapshots, scope, "get list watch"}, {snapshotContents, "", "get list watch patch"},
			{snapshotContents + "/status", "", "patch"},
			{groupContents, "", "list watch patch"}, {groupContents + "/status", "", "patch"},
		}})
	}
	return all
}

func (c *checker) lowerGrants() []grant {
	scope, onNamespaces := c.clusters[Lower].Namespace, "list watch create"
	if c.Syncer.DisableNamespaceCreation {
		onNamespaces = "list watch"
	}
	all := []grant{{"lower", []rule{
		{claims, scope, "get list watch create patch delete"}, {volumes, "", "get list watch patch"},
		{"namespaces", "", onNamespaces}, {storageClasses, "", "list watch"}, {"events", scope, "list watch create"},
		{leases, metav1.NamespacePublic, "get create update"},
		{"pods", scope, "list watch create delete"}, {"nodes", "", "list"},
	}}}
	if c.Syncer.Projection != nil {
		all = append(all, grant{"lower-projection", []rule{{volumes, "", "create delete"}}})
	}
	if c.Syncer.Capacity != nil {
		all = append(all, grant{"lower-capacity", []rule{
			{capacities, "", "list watch"}, {"csidrivers.storage.k8s.io", "", "list watch"}, {"nodes", "", "list watch"},
		}})
	}
	if len(c.Syncer.SnapshotClasses) > 0 {
		all = append(all, grant{"lower-snapshots", []rule{
			{snapshots, scope, "get list watch create delete"}, {snapshotContents, "", "get list watch create patch delete"},
			{"volumesnapshotclasses.snapshot.storage.k8s.io", "", "get"},
		}})
	}
	return all
}

func (c *checker) checkPermissions(ctx context.Context, side Side) {
	grants := c.upperGrants()
	if side == Lower {
		grants = c.lowerGrants()
	}
	account := c.Account
	for _, g := range grants {
		var missing []string
		for _, r := range g.rules {
			var verbs []string
			for verb := range strings.FieldsSeq(r.verbs) {
				if c.err != nil {
					return
				}
				allowed, err := c.may(ctx, side, account, r.attributes(verb))
				if apierrors.IsForbidden(err) && account.Name != "" {
					account = cache.ObjectName{}
					allowed, err = c.may(ctx, side, account, r.attributes(verb))
				}
				if !c.readable("permissions", readError(side, err)) {
					return
				}
				if !allowed {
					verbs = append(verbs, verb)
				}
			}
			if len(verbs) > 0 {
				missing = append(missing, strings.Join(verbs, ", ")+" "+r.String())
			}
		}
		if len(missing) == 0 {
			continue
		}
		who := "the given credentials"
		if account.Name != "" {
			who = "service account " + account.String()
		}
		fix := advise("Apply what kubectl tandem install %s prints for these flags. Or grant it to tandem/syncer from a checkout:", side)
		c.report(SeverityError, fix.apply(side, g.manifest),
			"in the %s cluster, %s may not: %s", side, who, strings.Join(missing, "; "))
	}
}

func (r rule) String() string {
	if r.namespace == "" {
		return r.resource
	}
	return r.resource + " in namespace " + r.namespace
}

func (r rule) attributes(verb string) *authorizationv1.ResourceAttributes {
	a := &authorizationv1.ResourceAttributes{Namespace: r.namespace, Verb: verb}
	a.Resource, a.Subresource, _ = strings.Cut(r.resource, "/")
	a.Resource, a.Group, _ = strings.Cut(a.Resource, ".")
	return a
}

// may asks about the client itself if account is zero.
func (c *checker) may(ctx context.Context, side Side, account cache.ObjectName, action *authorizationv1.ResourceAttributes) (bool, error) {
	client := c.clusters[side].Client.AuthorizationV1()
	if account.Name == "" {
		review, err := client.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: action},
		}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	}
	spec := authorizationv1.SubjectAccessReviewSpec{
		User:               fmt.Sprintf("system:serviceaccount:%s:%s", account.Namespace, account.Name),
		Groups:             []string{"system:serviceaccounts", "system:serviceaccounts:" + account.Namespace, "system:authenticated"},
		ResourceAttributes: action,
	}
	review, err := client.SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}
