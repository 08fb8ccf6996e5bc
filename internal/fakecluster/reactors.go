package fakecluster

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
)

// fakeClientset serves, from the same store, whatever typed.go does not.
func (cl *Client) fakeClientset() *fake.Clientset {
	clientset := fake.NewSimpleClientset()
	// The fake calls a reactor with its mutex held, and after it has recorded
	// the action. The first would stall every request behind a blocked one, and
	// the second would grow for ever.
	leave := func() (reenter func()) {
		clientset.Unlock()
		clientset.ClearActions()
		return clientset.Lock
	}
	clientset.ReactionChain, clientset.WatchReactionChain = nil, nil
	clientset.AddReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		defer leave()()
		return cl.react(action)
	})
	clientset.AddWatchReactor("*", func(action clienttesting.Action) (bool, watch.Interface, error) {
		defer leave()()
		opts := action.(clienttesting.WatchActionImpl).ListOptions
		w, err := cl.watch(context.Background(), cl.cluster.table(action.GetResource()), action.GetNamespace(), opts)
		return true, w, err
	})
	return clientset
}

func (cl *Client) react(action clienttesting.Action) (handled bool, answer runtime.Object, err error) {
	ctx, t := context.Background(), cl.cluster.table(action.GetResource())
	req := Request{Verb: action.GetVerb(), Subresource: action.GetSubresource(), Namespace: action.GetNamespace()}
	switch action := action.(type) {
	case clienttesting.ListActionImpl:
		list, err := scheme.Scheme.New(action.Kind.GroupVersion().WithKind(action.Kind.Kind + "List"))
		if err == nil {
			err = cl.list(ctx, t, req.Namespace, action.ListOptions, list)
		}
		if err != nil {
			return true, nil, err
		}
		return true, list, nil
	case clienttesting.GetActionImpl:
		req.Name = action.Name
	case clienttesting.CreateActionImpl:
		req.Object, req.DryRun = action.Object.(Object), len(action.CreateOptions.DryRun) > 0
		if req.Subresource == "finalize" {
			req.Verb = "update" // which is what a real client sends
		}
	case clienttesting.UpdateActionImpl:
		req.Object, req.DryRun = action.Object.(Object), len(action.UpdateOptions.DryRun) > 0
	case clienttesting.PatchActionImpl:
		req.Name, req.PatchType, req.Patch = action.Name, action.PatchType, action.Patch
		req.DryRun = len(action.PatchOptions.DryRun) > 0
	case clienttesting.DeleteActionImpl:
		req.Name, req.DeleteOptions, req.DryRun = action.Name, action.DeleteOptions, len(action.DeleteOptions.DryRun) > 0
	case clienttesting.DeleteCollectionActionImpl:
		req.Verb, req.ListOptions = "deletecollection", action.ListOptions
		req.DeleteOptions, req.DryRun = action.DeleteOptions, len(action.DeleteOptions.DryRun) > 0
	default: // discovery, which the fake answers itself
		return false, nil, nil
	}
	answer, err = cl.do(ctx, t, req)
	return true, answer, err
}
