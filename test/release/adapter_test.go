package release

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const adapter = module + "/adapters/controllerruntime"

// scaffold has the lines of a kubebuilder project that the manual changes. It does not start its manager.
const scaffold = `package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"

	"` + adapter + `/metrics"
)

type reconciler struct{}

func (r *reconciler) Reconcile(context.Context, ctrl.Request) (ctrl.Result, error) { return ctrl.Result{}, nil }

func (r *reconciler) SetupWithManager(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).
		For(&appsv1.Deployment{}).
		Owns(&corev1.ConfigMap{}).
		Complete(r)
}

func main() {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	config, options := &rest.Config{Host: server.URL}, ctrl.Options{}
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		panic(err)
	}
	stats := controllerruntime.CacheStats(mgr)
	fmt.Println(new(reconciler).SetupWithManager(mgr), metrics.AssumeCache(stats, nil) != nil, stats().Recorded)
}
`

// The adapter comes from the files as they are now, and the library from the commit that the adapter's go.mod names.
// If this fails to compile or to find that commit, run hack/pin-adapter.sh.
func TestOperatorAdoptsTheAdapterFromAGitURLAsTheManualSays(t *testing.T) {
	if run(t, "../..", "git", "rev-parse", "--is-shallow-repository") == "true" {
		t.Skip("a shallow clone may lack the commit that the adapter requires: run git fetch --unshallow")
	}
	root, commit := publish(t, true)
	manual, err := os.ReadFile(filepath.Join(root, "docs/controller-runtime.md"))
	if err != nil {
		t.Fatal(err)
	}
	program, added := scaffold, 0
	for _, block := range regexp.MustCompile("(?s)```diff\n(.*?)```").FindAllStringSubmatch(string(manual), -1) {
		var before, after string
		for line := range strings.Lines(block[1]) {
			if line[0] != '+' {
				before += line[1:]
			} else {
				added++
			}
			if line[0] != '-' {
				after += line[1:]
			}
		}
		if !strings.Contains(program, before) {
			t.Fatalf("the scaffold has no such lines:\n%s", before)
		}
		program = strings.Replace(program, before, after, 1)
	}
	if added > 10 {
		t.Errorf("the manual changes %d lines, want at most 10", added)
	}

	consumer := newConsumer(t, program, adapter, commit)
	if got := run(t, consumer, "go", "run", "-mod=mod", "-race", "."); got != "<nil> true 0" {
		t.Errorf("the operator printed %q", got)
	}
	// go install refuses a module with a replace line, and go get would ignore it.
	if got := run(t, filepath.Join(root, "adapters/controllerruntime"), "go", "mod", "edit", "-print"); strings.Contains(got, "=>") {
		t.Errorf("the adapter's go.mod has a replace line:\n%s", got)
	}
}
