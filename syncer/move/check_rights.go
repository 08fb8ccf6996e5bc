package move

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// Only rights that are first used after the move has begun are asked about. The checks use the others themselves.

// right is written as in kubectl auth can-i.
type right struct{ verbs, resource, namespace string }

func (r *run) checkUpperRights(ctx context.Context) error {
	return checkRights(ctx, r.upper, "the upper cluster",
		right{"create update delete", "leases.coordination.k8s.io", r.name.Namespace},
		right{"create patch delete", "persistentvolumeclaims", r.name.Namespace},
		right{"delete", "pods", r.name.Namespace},
		right{"patch", "persistentvolumes", ""})
}

func (r *run) checkLowerRights(ctx context.Context, in *lowerCluster, namespace string) error {
	// A WebSocket begins with a GET. Later servers ask for create as well.
	rights := []right{{"get list create delete", "pods", namespace}, {"get create", "pods/exec", namespace}}
	rights = append(rights, right{"list", "persistentvolumes", ""})
	if in == r.target {
		rights = append(rights, right{"list", "persistentvolumeclaims", ""})
	}
	return checkRights(ctx, in.client, in.String(), rights...)
}

func checkRights(ctx context.Context, client kubernetes.Interface, cluster string, rights ...right) error {
	var missing []string
	for _, r := range rights {
		for verb := range strings.FieldsSeq(r.verbs) {
			action := &authorizationv1.ResourceAttributes{Namespace: r.namespace, Verb: verb}
			action.Resource, action.Subresource, _ = strings.Cut(r.resource, "/")
			action.Resource, action.Group, _ = strings.Cut(action.Resource, ".")
			review := &authorizationv1.SelfSubjectAccessReview{}
			review.Spec.ResourceAttributes = action
			switch review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{}); {
			case err != nil:
				return fmt.Errorf("%s: %w", cluster, err)
			case review.Status.Allowed:
			case r.namespace == "":
				missing = append(missing, verb+" "+r.resource)
			default:
				missing = append(missing, verb+" "+r.resource+" in "+r.namespace)
			}
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("in %s you may not %s: ask for these rights", cluster, strings.Join(missing, ", "))
	}
	return nil
}

// checkPod has admission judge a pod like ours: Pod Security, quotas and rules for images.
func (r *run) checkPod(ctx context.Context, in *lowerCluster, namespace string, a access) error {
	pod, err := r.newPod(in, cache.NewObjectName(namespace, r.stagingName()), a)
	if err == nil {
		_, err = in.client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	}
	if err != nil {
		return fmt.Errorf("%s refuses the pod that copies: %w", in, err)
	}
	return nil
}
