package move_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tandem/tandem/syncer/move"
)

func Example() {
	configOf := func(name string) (*rest.Config, error) { return clientcmd.BuildConfigFromFlags("", name+".yaml") }
	upper, err := configOf("upper")
	if err != nil {
		log.Fatal(err)
	}
	lower := move.Lower{Config: configOf} // Each lower cluster has a kubeconfig file of its owner's name.
	mover, err := move.New(kubernetes.NewForConfigOrDie(upper), move.Options{Source: lower, Target: lower})
	if err != nil {
		log.Fatal(err)
	}
	switch result, err := mover.Move(context.Background(), cache.NewObjectName("shop", "db"), "edge-2"); {
	case errors.Is(err, move.ErrUnfinished):
		fmt.Println("Call Move again, or Abort:", err)
	case err != nil:
		fmt.Println("Nothing has changed:", err)
	default:
		fmt.Println("The old disk is kept, with volume", result.Kept)
	}
}
