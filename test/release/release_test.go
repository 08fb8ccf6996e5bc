// Package release uses the library as a stranger would: from a git URL, in a module outside the checkout.
package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/tandem/tandem"

// host calls the README's function on fake clusters, and ends once the lower one has a claim.
const host = `package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/tandem/tandem/syncer"
)

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "edge"}}
	upper, lower := fake.NewSimpleClientset(class, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"},
		Spec:       corev1.PersistentVolumeClaimSpec{StorageClassName: &class.Name},
	}), fake.NewSimpleClientset()
	lower.PrependReactor("create", "persistentvolumeclaims", func(action k8stesting.Action) (bool, runtime.Object, error) {
		claim := action.(k8stesting.CreateAction).GetObject().(*corev1.PersistentVolumeClaim)
		fmt.Println("lower claim", claim.Name, "of class", *claim.Spec.StorageClassName)
		cancel()
		return false, nil, nil
	})
	if err := serve(ctx, upper, lower); err != nil {
		panic(err)
	}
}
`

func run(t *testing.T, dir string, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = dir, &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(command, " "), err, output, &stderr)
	}
	return strings.TrimSpace(string(output))
}

// publish serves the checkout at the module's URL, and returns its root and a commit with its files as they are now,
// committed or not. With history, the checkout's own commits are served too.
//
// The module cache keeps the version that this makes. A cache of the test's own would mean compiling client-go again.
func publish(t *testing.T, history bool) (root, commit string) {
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	repository := t.TempDir()
	for key, value := range map[string]string{
		"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0": "https://" + module,
		"GIT_CONFIG_GLOBAL": os.DevNull, "GIT_ALLOW_PROTOCOL": "file", "GOPRIVATE": module, "GOWORK": "off",
		"GIT_AUTHOR_DATE": "2026-01-01T00:00:00Z", "GIT_COMMITTER_DATE": "2026-01-01T00:00:00Z",
	} {
		t.Setenv(key, value)
	}
	run(t, repository, "git", "init", "--bare", "--initial-branch=main")
	if history {
		run(t, repository, "git", "fetch", root, "HEAD:refs/heads/history")
	}
	git := []string{"git", "--git-dir", repository, "--work-tree", root, "-c", "user.name=test", "-c", "user.email=test@example.com"}
	run(t, root, append(git, "add", "--all")...)
	run(t, root, append(git, "commit", "--message", "Snapshot")...)
	return root, run(t, repository, "git", "rev-parse", "HEAD")
}

// newConsumer returns the folder of a module with one program and one requirement.
func newConsumer(t *testing.T, program, requirement string) string {
	consumer := t.TempDir()
	for name, text := range map[string]string{"main.go": program, "go.mod": "module example.com/host\n\ngo 1.26.0\n\n" + requirement + "\n"} {
		if err := os.WriteFile(filepath.Join(consumer, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return consumer
}

func TestNewModuleRunsTheREADMEAndGetsNoHeavyDependency(t *testing.T) {
	root, commit := publish(t, false)
	readme, err := os.ReadFile(filepath.Join(root, "README.md"))
	if err != nil {
		t.Fatal(err)
	}
	program := host
	for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllSubmatch(readme, -1) {
		program += string(block[1])
	}
	consumer := newConsumer(t, program, "require "+module+" "+commit)
	if got := run(t, consumer, "go", "run", "-mod=mod", "-race", "."); got != "lower claim db of class ssd" {
		t.Errorf("the README's code printed %q", got)
	}

	graph := run(t, consumer, "go", "mod", "graph")
	for dependency, wanted := range map[string]bool{"k8s.io/client-go@": true, "controller-runtime": false, "virtual-kubelet": false, "prometheus": false} {
		if strings.Contains(graph, dependency) != wanted {
			t.Errorf("%s is in the module graph: %v", dependency, !wanted)
		}
	}
}

func TestLibraryKeepsToItsDependencies(t *testing.T) {
	allowed := regexp.MustCompile(`^([a-z/0-9]+|k8s\.io/(client-go|apimachinery|api|component-helpers|klog|utils)/.*|` + module + `/.*)$`)
	primitive := regexp.MustCompile(`^` + module + `/(assumecache|versioncache|finalizer|syncer)$`)
	for line := range strings.Lines(run(t, "../..", "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
		paths := strings.Fields(line)
		for _, imported := range paths[1:] {
			sideways := primitive.MatchString(paths[0]) && primitive.MatchString(imported) && paths[0] != module+"/syncer"
			if !allowed.MatchString(imported) || sideways {
				t.Errorf("%s imports %s", paths[0], imported)
			}
		}
	}
}
