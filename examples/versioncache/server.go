package main

import (
	"context"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
)

// server is a fake clientset that gives each write a resource version, as an API server does.
type server struct {
	*fake.Clientset
	version int
	unseen  sync.WaitGroup // Counts the writes whose events the tracked handler has not finished with.
}

func newServer() *server {
	s := &server{Clientset: fake.NewClientset()}
	stamp := func(action clienttesting.Action) (handled bool, _ runtime.Object, _ error) {
		s.version++
		s.unseen.Add(1)
		action.(clienttesting.CreateAction).GetObject().(metav1.Object).SetResourceVersion(strconv.Itoa(s.version))
		return false, nil, nil
	}
	s.PrependReactor("create", "configmaps", stamp)
	s.PrependReactor("update", "configmaps", stamp)
	return s
}

// track lets awaitEvents wait for handler, so that every run prints the same.
func (s *server) track(handler cache.ResourceEventHandler) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(obj any, initial bool) { handler.OnAdd(obj, initial); s.unseen.Done() },
		UpdateFunc: func(oldObj, newObj any) { handler.OnUpdate(oldObj, newObj); s.unseen.Done() },
	}
}

func (s *server) awaitEvents() { s.unseen.Wait() }

// edit sets the text, as a user would.
func (s *server) edit(ctx context.Context, text string) error {
	configMaps := s.CoreV1().ConfigMaps("default")
	obj, err := configMaps.Get(ctx, "greeting", metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		obj = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "greeting"}, Data: map[string]string{"text": text}}
		_, err = configMaps.Create(ctx, obj, metav1.CreateOptions{})
	case err == nil:
		obj.Data["text"] = text
		_, err = configMaps.Update(ctx, obj, metav1.UpdateOptions{})
	}
	return err
}
