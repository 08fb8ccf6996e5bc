package finalizer

import (
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/informers"
)

// The reasons for which [CheckTarget] refuses a target.
var (
	ErrTerminating  = errors.New("it is being deleted: refer to another one")
	ErrNotProtected = errors.New("it is not protected yet: try again later")
)

// CheckTarget is for the referrer's side, which needs no guard. It returns nil if target is live and has the finalizer
// called name, and else an error that wraps [ErrTerminating] or [ErrNotProtected].
//
// Before a referrer is stored, as in an admission webhook, the check only narrows the race with a release. To close
// it, store the referrer, then read the target from the API server and check it, and only then rely on it. Any list
// that can release the target begins after that read, and so finds the referrer.
func CheckTarget(target metav1.Object, name string) error {
	switch {
	case informers.IsNil(target):
		return errors.New("finalizer: the target is nil")
	case target.GetDeletionTimestamp() != nil:
		return fmt.Errorf("finalizer: cannot refer to %s: %w", cache.MetaObjectToName(target), ErrTerminating)
	case !slices.Contains(target.GetFinalizers(), name):
		return fmt.Errorf("finalizer: cannot refer to %s without %s: %w", cache.MetaObjectToName(target), name, ErrNotProtected)
	default:
		return nil
	}
}
