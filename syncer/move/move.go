package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/record"
)

// DefaultImage is the default of Options.Image.
const DefaultImage = "docker.io/library/debian:12-slim"

// Options configures a Mover.
type Options struct {
	// Source is the lower cluster that has the disk, and Target the one that gets it. Both are required.
	Source, Target Lower
	// Image is that of the pods which copy. It needs sh, and GNU's tar, coreutils and findutils.
	Image string
	// Patience limits each wait for a pod, a disk or a controller, but not the copy. The default is five minutes.
	Patience time.Duration
	// Progress, if set, is called as each stage begins, and several times a second while Copying. Calls never overlap.
	Progress func(Progress)
}

// Lower says how to work in a lower cluster.
type Lower struct {
	// Config returns the connection to the lower cluster of the syncer with this owner.
	Config func(owner string) (*rest.Config, error)
	// PodPatch is a strategic merge patch, in JSON, for the pods there. The target's pod decides where the new disk is made.
	PodPatch []byte
}

// Stage is what a move is doing.
type Stage string

// The stages, in order. Undoing can follow any.
const (
	Preparing Stage = "Preparing"
	Copying   Stage = "Copying"
	Verifying Stage = "Verifying"
	Switching Stage = "Switching"
	Undoing   Stage = "Undoing"
)

// Progress is where a move stands. Sent and Total are bytes of the stream, and are set only while Copying.
type Progress struct {
	Claim       cache.ObjectName
	Stage       Stage
	Sent, Total int64
}

// Result is where a claim's data is.
type Result struct {
	// Owner is the syncer that serves the claim.
	Owner string `json:"owner"`
	// Kept is the upper volume of a disk that the claim does not use, if there is one: the old disk after a move, or a new
	// one that an undone move was not sure it could destroy. Setting it to Delete destroys that disk.
	Kept string `json:"kept,omitempty"`
	// KeptFor is the UID in that volume's claimRef, which changes if somebody puts the volume to use again. It is set only
	// for the old disk of a finished move. Any other kept disk may have data that exists nowhere else.
	KeptFor types.UID `json:"keptFor,omitempty"`
}

// ErrUnfinished is wrapped by an error that has left a move half done. Move or Abort must be called again.
var ErrUnfinished = errors.New("the move is unfinished")

// Mover moves claims of one upper cluster. It is safe for concurrent use, if Options.Progress is.
type Mover struct {
	upper   kubernetes.Interface
	options Options
	records *record.Reader
}

// New checks the options, and makes no request.
func New(upper kubernetes.Interface, options Options) (*Mover, error) {
	switch {
	case upper == nil:
		return nil, errors.New("move: the upper cluster's client is required")
	case options.Source.Config == nil || options.Target.Config == nil:
		return nil, errors.New("move: Options.Source.Config and Options.Target.Config are required")
	case options.Patience < 0:
		return nil, errors.New("move: Options.Patience is negative")
	}
	for _, lower := range []Lower{options.Source, options.Target} {
		if _, err := patched(&corev1.Pod{}, lower.PodPatch); err != nil {
			return nil, fmt.Errorf("move: %w", err)
		}
	}
	options.Image, options.Patience = cmp.Or(options.Image, DefaultImage), cmp.Or(options.Patience, 5*time.Minute)
	if options.Progress == nil {
		options.Progress = func(Progress) {}
	}
	return &Mover{upper, options, record.NewReader()}, nil
}

// Check makes the checks with which Move begins, and changes nothing. The result is where the claim's data is now.
func (m *Mover) Check(ctx context.Context, claim cache.ObjectName, to string) (Result, error) {
	r, err := m.load(ctx, claim)
	switch {
	case err != nil:
		return Result{}, err
	case r.lease != nil:
		return Result{Owner: r.From}, r.checkResume(to)
	}
	return r.check(ctx, to)
}

// Move moves a claim to the lower cluster of the syncer whose owner is to, or finishes doing so. If the claim is there
// already, it does nothing. A failure before the copy is verified is undone, unless ctx has ended.
//
// A pod that is scheduled while the data is copied never starts. Move deletes it, for its controller to make another, and
// stops short of the switch if it has none.
func (m *Mover) Move(ctx context.Context, claim cache.ObjectName, to string) (Result, error) {
	r, err := m.load(ctx, claim)
	if err != nil {
		return Result{}, err
	}
	if r.lease == nil {
		if now, err := r.check(ctx, to); err != nil || now.Owner == to {
			return now, err
		}
	} else if err := r.checkResume(to); err != nil {
		return Result{}, err
	} else if r.Phase != verified {
		if err := errors.Join(r.connect(ctx, r.source), r.connect(ctx, r.target)); err != nil {
			return Result{}, fmt.Errorf("%w: %w", ErrUnfinished, err)
		}
	}
	result, err := r.locked(ctx, r.forward)
	if err == nil && result.Owner != to {
		err = fmt.Errorf("somebody has bound claim %s to its old volume, so the move was undone: move it again", claim)
	}
	return result, err
}

// Abort undoes an unfinished move. If there is none, it does nothing. It destroys the copy if it can see the original in
// the source's lower cluster, and otherwise keeps it.
//
// Once a claim is bound to the new disk, a pod may have written there. Abort then finishes the move, and says so in an error.
func (m *Mover) Abort(ctx context.Context, claim cache.ObjectName) (Result, error) {
	r, err := m.load(ctx, claim)
	switch {
	case err != nil:
		return Result{}, err
	case r.lease == nil:
		return r.clearStrayGate(ctx)
	}
	result, err := r.locked(ctx, r.undo)
	if err == nil && result.Owner == r.To {
		err = fmt.Errorf("claim %s already had its new disk in %q, so the move was finished: to undo it, move the claim back", claim, r.To)
	}
	return result, err
}

// run is one call's work on one claim.
type run struct {
	*Mover
	name           cache.ObjectName
	source, target *lowerCluster
	lock
	state
}

func (r *run) forward(ctx context.Context) (Result, error) {
	if r.Phase != verified {
		if err := r.copyData(ctx); ctx.Err() != nil {
			return Result{}, context.Cause(ctx)
		} else if err != nil {
			result, undoErr := r.undo(ctx)
			if undoErr != nil {
				return result, fmt.Errorf("%w; and while undoing the move: %w", err, undoErr)
			}
			return result, fmt.Errorf("%w; the move was undone, and claim %s stays with %q", err, r.name, r.From)
		}
	}
	return r.switchOver(ctx)
}

func (r *run) report(stage Stage) { r.options.Progress(Progress{Claim: r.name, Stage: stage}) }
