package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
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
	history := hasHistory(t)
	root, commit := publish(t, history)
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

	goMod := run(t, filepath.Join(root, "adapters/controllerruntime"), "go", "mod", "edit", "-print")
	requirement := "require " + adapter + " " + commit
	if history {
		// The module cache would go on serving a commit that a rebase has dropped.
		pin := regexp.MustCompile(module + ` v\S*-([0-9a-f]{12})\n`).FindStringSubmatch(goMod)
		if pin != nil && exec.CommandContext(t.Context(), "git", "merge-base", "--is-ancestor", pin[1], "HEAD").Run() != nil {
			t.Errorf("the adapter requires the commit %s, which is not in this branch: run hack/pin-adapter.sh", pin[1])
		}
	} else {
		t.Log("This checkout has no full history, so its files stand in for the library's commit that the adapter requires.")
		requirement += "\n\nreplace " + module + " => " + strconv.Quote(root)
	}
	consumer := newConsumer(t, program, requirement)
	if got := run(t, consumer, "go", "run", "-mod=mod", "-race", "."); got != "<nil> true 0" {
		t.Errorf("the operator printed %q", got)
	}
	// go install refuses a module with a replace line, and go get would ignore it.
	if strings.Contains(goMod, "=>") {
		t.Errorf("the adapter's go.mod has a replace line:\n%s", goMod)
	}
}

// hasHistory reports false for a shallow clone, and for files that were exported without their repository.
func hasHistory(t *testing.T) bool {
	_, err := os.Stat("../../.git")
	return err == nil && run(t, "../..", "git", "rev-parse", "--is-shallow-repository") == "false"
}
