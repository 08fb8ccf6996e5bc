package adapter

import (
	"errors"
	"fmt"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var walkedNames = []string{"x", "y"}

func pick[T any](w *walk, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *walk) labels() map[string]string {
	return map[string]string{"team": pick(w, "a", "b"), "cached": pick(w, "yes", "yes", "no"), "hook": pick(w, "", "", "", "", "flip", "refuse")}
}

func (w *walk) manifest(key client.ObjectKey) *unstructured.Unstructured {
	obj := untyped.object(w.kind, key).(*unstructured.Unstructured)
	obj.SetLabels(w.labels())
	obj.SetAnnotations(map[string]string{"born": fmt.Sprintf("%04d", len(w.story))})
	obj.SetFinalizers(pick(w, nil, nil, []string{"example.com/hold"}))
	pod := map[string]any{"containers": []any{map[string]any{"name": "main", "image": "none"}}}
	if obj.Object["spec"] = pod; w.kind == podKind {
		pod["nodeName"] = pick(w, "", "node") // Only a pod on a node gets a grace period.
		return obj
	}
	app := map[string]any{"app": "walk"}
	obj.Object["spec"] = map[string]any{
		"replicas": int64(1), "selector": map[string]any{"matchLabels": app},
		"template": map[string]any{"metadata": map[string]any{"labels": app}, "spec": pod},
	}
	return obj
}

// step makes one write, which the server may refuse and the network may lose, and now and then changes the state of the watches.
func (w *walk) step() {
	switch w.random.IntN(30) {
	case 0, 1:
		w.story = append(w.story, "release")
		w.network.release()
	case 2:
		if !slices.Contains(w.story, "cut") { // Informers wait longer after each.
			w.story = append(w.story, "cut")
			w.network.cut()
		}
	case 3, 4, 5, 6:
		w.story = append(w.story, "hold")
		w.network.hold("")
	}
	f, c, dry := pick(w, forms...), w.c, w.random.IntN(8) == 0
	if dry {
		c = client.NewDryRunClient(c)
	}
	verb := pick(w, "create", "generate", "apply", "update", "patch", "patch", "release", "status", "apply status", "subresource", "delete", "delete", "delete all")
	target := w.manifest(client.ObjectKey{Namespace: pick(w, w.namespace, w.other), Name: pick(w, walkedNames...)})
	switch {
	case len(w.live) == 0:
		verb = "create"
	case verb != "create" && verb != "generate" && verb != "apply":
		target = w.live[w.random.IntN(len(w.live))].DeepCopy()
	}
	if f == metadata && verb != "patch" && verb != "release" && verb != "delete" && verb != "delete all" {
		f = typed // controller-runtime has no other writes for metadata.
	}
	obj, fate := w.convert(f, target), pick(w, "", "", "", "", "", "", loseItsAnswer, loseIt, answerIt504)
	w.tell("%s %s %s, dry run %v %s", verb, f, client.ObjectKeyFromObject(target), dry, fate)
	w.network.setMeddler(w.noteWrites(fate))
	err := w.write(c, verb, f, obj, target)
	w.network.setMeddler(nil)
	w.tell("  error: %v", err)
	w.tell("  arguments: %s %s", w.print(obj), w.print(target))
	if fate == "" && !apierrors.IsAlreadyExists(err) && !apierrors.IsInvalid(err) && !apierrors.IsForbidden(err) {
		w.ok(err)
	}
	w.readServer()
	for _, stored := range w.live {
		w.tell("  stored: %s", w.print(&stored))
	}
}

// write sends obj, which is target in the form f, or target itself.
func (w *walk) write(c client.Client, verb string, f form, obj client.Object, target *unstructured.Unstructured) error {
	owner := client.FieldOwner("walk")
	status := map[string]any{"replicas": int64(w.random.IntN(9))}
	if w.kind == podKind {
		status = map[string]any{"message": fmt.Sprint(w.random.IntN(9))}
	}
	switch verb {
	case "create":
		return c.Create(w.ctx, obj)
	case "generate":
		obj.SetName("")
		obj.SetGenerateName("z-")
		return c.Create(w.ctx, obj)
	case "apply":
		return c.Apply(w.ctx, client.ApplyConfigurationFromUnstructured(target), owner, client.ForceOwnership)
	case "update":
		obj.SetLabels(w.labels())
		return c.Update(w.ctx, obj)
	case "patch":
		label, value := "team", pick(w, "a", "b")
		if pick(w, true, false) {
			label, value = "cached", pick(w, "yes", "no")
		}
		return c.Patch(w.ctx, obj, pick(w,
			merge(fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, label, value)),
			client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, `[{"op":"add","path":"/metadata/labels/%s","value":%q}]`, label, value))))
	case "release":
		return c.Patch(w.ctx, obj, merge(`{"metadata":{"finalizers":null}}`))
	case "status":
		target.Object["status"] = status
		return c.Status().Update(w.ctx, w.convert(f, target))
	case "apply status":
		applied := untyped.object(w.kind, client.ObjectKeyFromObject(target)).(*unstructured.Unstructured)
		applied.Object["status"] = status
		return c.Status().Apply(w.ctx, client.ApplyConfigurationFromUnstructured(applied), owner, client.ForceOwnership)
	case "subresource":
		return w.writeSubresource(c, target)
	case "delete":
		return c.Delete(w.ctx, obj, pick(w, nil, []client.DeleteOption{client.GracePeriodSeconds(0)})...)
	case "delete all":
		return c.DeleteAllOf(w.ctx, obj, client.InNamespace(obj.GetNamespace()), client.MatchingLabels{"team": pick(w, "a", "b")})
	default:
		return errors.New("no such verb")
	}
}

// writeSubresource makes a write whose answer is not the object.
func (w *walk) writeSubresource(c client.Client, target *unstructured.Unstructured) error {
	replicas := w.random.Int32N(9)
	switch w.kind {
	case podKind:
		return c.SubResource("eviction").Create(w.ctx, w.convert(typed, target), &policyv1.Eviction{})
	case widgetKind:
		return c.SubResource("scale").Patch(w.ctx, target, merge(fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas)))
	default:
		scale := &autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: replicas}}
		return c.SubResource("scale").Update(w.ctx, w.convert(typed, target), client.WithSubResourceBody(scale))
	}
}
