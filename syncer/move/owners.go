package move

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

// liveOwners leaves out the owners that have gone, or are going. A StatefulSet that is deleted with --cascade=orphan while
// the claim is missing cannot take its reference off. With that reference, the garbage collector would delete the new claim.
func (r *run) liveOwners(ctx context.Context, owners []metav1.OwnerReference) (live []metav1.OwnerReference, err error) {
	for _, owner := range owners {
		now, err := r.readOwner(ctx, owner)
		if ignoreNotFound(err) != nil {
			return nil, fmt.Errorf("%s %s, which owns claim %s, cannot be read: %w", owner.Kind, owner.Name, r.name, err)
		}
		if now.UID == owner.UID && !record.Terminating(&now) {
			live = append(live, owner)
		}
	}
	return live, nil
}

// readOwner returns an empty object if the server no longer has the owner's kind.
func (r *run) readOwner(ctx context.Context, owner metav1.OwnerReference) (now metav1.PartialObjectMetadata, err error) {
	get := func(into any, address string) error {
		answer := r.upper.Discovery().RESTClient().Get().AbsPath(address).SetHeader("Accept", "application/json").Do(ctx)
		if err := answer.Error(); err != nil {
			return err
		}
		text, _ := answer.Raw()
		return json.Unmarshal(text, into)
	}
	root := path.Join("/apis", owner.APIVersion)
	if owner.APIVersion == "v1" {
		root = "/api/v1"
	}
	var served metav1.APIResourceList
	if err := get(&served, root); err != nil {
		return now, err
	}
	for _, resource := range served.APIResources {
		if isSubresource := strings.Contains(resource.Name, "/"); resource.Kind != owner.Kind || isSubresource {
			continue
		}
		if resource.Namespaced {
			root = path.Join(root, "namespaces", r.name.Namespace)
		}
		err = get(&now, path.Join(root, resource.Name, owner.Name))
		break
	}
	return now, err
}
