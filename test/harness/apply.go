package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Apply applies every object in the YAML files, in order, as `kubectl apply --server-side` does; an unknown field is
// an error. It returns once the role bindings among them are in effect for their service accounts.
func (c *Cluster) Apply(ctx context.Context, yamlPaths ...string) error {
	var objects []*unstructured.Unstructured
	for _, path := range yamlPaths {
		more, err := readObjects(path)
		if err != nil {
			return fmt.Errorf("harness: %s: %w", path, err)
		}
		objects = append(objects, more...)
	}
	config := rest.CopyConfig(c.Config)
	config.WarningHandler = rest.NoWarnings{}
	admin, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := apply(ctx, admin, object); err != nil {
			return fmt.Errorf("harness: apply %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	for _, object := range objects {
		if kind := object.GetKind(); kind == "RoleBinding" || kind == "ClusterRoleBinding" {
			if err := c.awaitBinding(ctx, object); err != nil {
				return fmt.Errorf("harness: %s %s: %w", kind, object.GetName(), err)
			}
		}
	}
	return nil
}

// Deploy applies manifests of deploy/, named without .yaml, and returns the syncer's credentials as ServiceAccount does.
func (c *Cluster) Deploy(ctx context.Context, manifests ...string) (*rest.Config, string, error) {
	for _, name := range manifests {
		if err := c.Apply(ctx, filepath.Join(repository, "deploy", name+".yaml")); err != nil {
			return nil, "", err
		}
	}
	return c.ServiceAccount(ctx, "tandem", "syncer")
}

// ServiceAccount returns a config, and the path of a kubeconfig file, that hold a token of an existing service
// account and no other credential. Like the administrator's, the config has no client-side rate limit.
func (c *Cluster) ServiceAccount(ctx context.Context, namespace, name string) (*rest.Config, string, error) {
	const day = int64(24 * 60 * 60)
	token, err := c.Client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: ptr.To(day)},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, "", fmt.Errorf("harness: token for %s/%s: %w", namespace, name, err)
	}
	config := rest.AnonymousClientConfig(c.Config)
	config.BearerToken = token.Status.Token
	path, err := c.WriteKubeconfig(config)
	return config, path, err
}

func readObjects(path string) ([]*unstructured.Unstructured, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(data)); ; {
		var object *unstructured.Unstructured // An empty document leaves it nil.
		switch err := decoder.Decode(&object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, err
		case object != nil:
			objects = append(objects, object)
		}
	}
}

func apply(ctx context.Context, admin client.Client, object *unstructured.Unstructured) error {
	var namespaced bool
	var err error
	// A kind whose CRD was applied just before takes a moment to be served.
	_ = Poll(ctx, "the kind to be served", func() error {
		if namespaced, err = admin.IsObjectNamespaced(object); meta.IsNoMatchError(err) {
			return err
		}
		return nil
	})
	if err != nil {
		return err
	}
	if namespaced && object.GetNamespace() == "" {
		object.SetNamespace(metav1.NamespaceDefault)
	}
	return admin.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("harness"), client.ForceOwnership)
}

// awaitBinding tries one rule of the bound role. The authorizer reads roles and bindings from caches of its own.
func (c *Cluster) awaitBinding(ctx context.Context, object *unstructured.Unstructured) error {
	var binding rbacv1.RoleBinding // A ClusterRoleBinding has the same fields.
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &binding); err != nil {
		return err
	}
	rules, err := c.boundRules(ctx, &binding)
	if err != nil || len(rules) == 0 || len(rules[0].Resources) == 0 {
		return err
	}
	action := &authorizationv1.ResourceAttributes{Namespace: binding.Namespace, Verb: rules[0].Verbs[0], Group: rules[0].APIGroups[0]}
	action.Resource, action.Subresource, _ = strings.Cut(rules[0].Resources[0], "/")
	if names := rules[0].ResourceNames; len(names) > 0 {
		action.Name = names[0]
	}
	for _, subject := range binding.Subjects {
		if subject.Kind != rbacv1.ServiceAccountKind {
			continue
		}
		if subject.Namespace == "" {
			subject.Namespace = binding.Namespace
		}
		user := "system:serviceaccount:" + subject.Namespace + ":" + subject.Name
		err := Poll(ctx, "the binding to take effect", func() error {
			review, err := c.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
				Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: action},
			}, metav1.CreateOptions{})
			if err == nil && !review.Status.Allowed {
				err = fmt.Errorf("%s may not %s %s", user, action.Verb, action.Resource)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) boundRules(ctx context.Context, binding *rbacv1.RoleBinding) ([]rbacv1.PolicyRule, error) {
	if binding.RoleRef.Kind == "Role" {
		role, err := c.Client.RbacV1().Roles(binding.Namespace).Get(ctx, binding.RoleRef.Name, metav1.GetOptions{})
		return role.Rules, err
	}
	role, err := c.Client.RbacV1().ClusterRoles().Get(ctx, binding.RoleRef.Name, metav1.GetOptions{})
	return role.Rules, err
}
