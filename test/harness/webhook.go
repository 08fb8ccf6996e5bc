package harness

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"
)

// InNamespace selects one namespace by name.
func InNamespace(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: name}}
}

// MutatingWebhook has mutate see each create and update of a resource in the selected namespaces, from when it
// returns until the test ends. mutate changes the object in place, or refuses the write by returning an error. It is
// called concurrently. resource is as RBAC spells it, with the group after a dot: "persistentvolumeclaims",
// "statefulsets.apps". The selector does not narrow a cluster-scoped resource.
func MutatingWebhook[T any](t testing.TB, c *Cluster, resource string, namespaces *metav1.LabelSelector, mutate func(*T) error) {
	t.Helper()
	name := "harness-" + rand.String(8)
	mux := http.NewServeMux()
	mux.Handle("/mutate", admit(mutate))
	mux.Handle("/probe", admit(func(*corev1.ConfigMap) error { return errors.New(name) }))
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)

	// The probe is part of the same configuration, so it takes effect at the same moment as the real hook.
	hook := newWebhook(server, "mutate", schema.ParseGroupResource(resource))
	hook.NamespaceSelector = namespaces
	probe := newWebhook(server, "probe", corev1.Resource("configmaps"))
	probe.ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{probeName: name}}
	tryProbe := func() error {
		_, err := c.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(context.Background(),
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: probeName, Labels: probe.ObjectSelector.MatchLabels}},
			metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}

	configurations := c.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	_, err := configurations.Create(t.Context(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Webhooks: []registrationv1.MutatingWebhook{probe, hook},
	}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := configurations.Delete(context.Background(), name, metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
		Eventually(t, "the webhook to be lifted", tryProbe)
	})
	Eventually(t, "the webhook to take effect", func() error {
		if err := tryProbe(); err == nil || !strings.Contains(err.Error(), name) {
			return errors.Join(errors.New("it did not refuse a probe"), err)
		}
		return nil
	})
}

func newWebhook(server *httptest.Server, path string, resource schema.GroupResource) registrationv1.MutatingWebhook {
	return registrationv1.MutatingWebhook{
		Name: path + ".harness.test",
		ClientConfig: registrationv1.WebhookClientConfig{
			URL:      ptr.To(server.URL + "/" + path),
			CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		},
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
			Rule:       registrationv1.Rule{APIGroups: []string{resource.Group}, APIVersions: []string{"*"}, Resources: []string{resource.Resource}},
		}},
		SideEffects:             ptr.To(registrationv1.SideEffectClassNone),
		TimeoutSeconds:          ptr.To[int32](30),
		AdmissionReviewVersions: []string{"v1"},
	}
}

func admit[T any](mutate func(*T) error) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(req.Body).Decode(&review); err != nil || review.Request == nil {
			http.Error(w, "not an admission review", http.StatusBadRequest)
			return
		}
		response := &admissionv1.AdmissionResponse{UID: review.Request.UID}
		if patch, err := patchFor(review.Request.Object.Raw, mutate); err != nil {
			response.Result = &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: err.Error()}
		} else {
			response.Allowed, response.Patch, response.PatchType = true, patch, ptr.To(admissionv1.PatchTypeJSONPatch)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response})
	}
}

// patchFor returns a JSON patch that sets each top-level field to its value after mutate.
func patchFor[T any](original []byte, mutate func(*T) error) ([]byte, error) {
	var object T
	if err := json.Unmarshal(original, &object); err != nil {
		return nil, err
	}
	if err := mutate(&object); err != nil {
		return nil, err
	}
	mutated, err := json.Marshal(&object)
	if err != nil {
		return nil, err
	}
	var before, after map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal(original, &before), json.Unmarshal(mutated, &after)); err != nil {
		return nil, err
	}
	type operation struct {
		Op    string          `json:"op"`
		Path  string          `json:"path"`
		Value json.RawMessage `json:"value,omitempty"`
	}
	var patch []operation
	for field := range before {
		patch = append(patch, operation{Op: "remove", Path: "/" + field})
	}
	for field, value := range after {
		patch = append(patch, operation{Op: "add", Path: "/" + field, Value: value})
	}
	return json.Marshal(patch)
}
