package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

func kubeconfigFor(t *testing.T, server string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	text := fmt.Sprintf("{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestMistakesGetOneLineThatNamesTheCause(t *testing.T) {
	up := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer up.Close()
	down := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer down.Close()
	good, dead := kubeconfigFor(t, up.URL), kubeconfigFor(t, down.URL)
	both := "--upper-kubeconfig " + good + " --lower-kubeconfig " + good
	empty := filepath.Join(t.TempDir(), "empty")
	if err := os.WriteFile(empty, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBERNETES_SERVICE_HOST", "") // The test may itself run in a pod.
	t.Setenv("KUBECONFIG", good)
	all := both + " --owner edge --node vk --class a=b"

	for args, want := range map[string]string{
		"":                                                "--upper-kubeconfig and --lower-kubeconfig are required",
		all + " --upper-kubeconfig=":                      "--upper-kubeconfig: it is required outside a pod",
		all + " --lower-kubeconfig=":                      "--lower-kubeconfig: it is required outside a pod",
		all + " --lower-kubeconfig " + empty:              "has no current context",
		all + " --listen 127.0.0.1":                       "--listen: ",
		all + " --namespace Shop":                         `"Shop" is not the name of a namespace`,
		all + " --map-namespace a=*":                      `"*" is not the name of a namespace`,
		all + " --namespace a --skip-namespace b":         "exclude each other",
		all + " --delete-orphans-after -1h":               "--delete-orphans-after",
		all + " --max-orphan-share 0":                     "--max-orphan-share",
		all + " --orphan-interval 0":                      "--orphan-interval",
		all + " --patience 0":                             "--patience",
		all + " --placeholder-image=":                     "Placeholder.Image",
		all + " --workers 0":                              "--workers",
		all + " --publish-capacity --capacity-namespace=": "Capacity.Namespace",
		both:                                     "--owner is required",
		both + " --owner edge":                   "--node",
		both + " --owner edge --node vk":         "--class is required",
		all + " --class fast":                    "= between them",
		all + " --class a=c":                     `"a" was already given as "b"`,
		all + " --node-label a=b":                "not both",
		all + " --qps 0":                         "--qps",
		all + " --dry-run":                       "--dry-run needs",
		all + " --adopt --retire":                "exclude each other",
		all + " --reinstate --drop-holder":       "--drop-holder and --reinstate exclude each other",
		all + " --drop-holder --destroy-disks":   "--destroy-disks needs --drop-holder=ID",
		all + " --lower-cluster-is-gone":         "needs --retire",
		all + " --drop-holder 1234":              "as --drop-holder=ID",
		all + " --drop-holder=1 --drop-holder=2": "one cluster at a time",
		all + " --copy-key *.helm.sh/hook":       "it needs a key",
		all + " --skip-key=":                     "it needs a key",
		all + " --nope":                          "nope",
		all + " stray":                           `unexpected argument "stray"`,
		all + " --owner a/b":                     "Options.Owner",
		all + " --lower-kubeconfig /missing":     "--lower-kubeconfig: ",
		all + " --upper-kubeconfig " + dead:      "cannot reach the upper cluster",
		all + " --lower-kubeconfig " + dead:      "cannot reach the lower cluster",
	} {
		var out strings.Builder
		err := run(t.Context(), strings.Fields(args), &out)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") || out.Len() > 0 {
			t.Errorf("%s: got error %v and output %q, want one line with %q", args, err, out.String(), want)
		}
	}
}

func TestHelpListsTheFlags(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), []string{"--help"}, &out); !errors.Is(err, flag.ErrHelp) || !strings.Contains(out.String(), "-class UPPER=LOWER") {
		t.Fatalf("got error %v and output %q", err, out.String())
	}
}

func TestSkipKeyOutranksCopyKeyWhichOutranksTheDefault(t *testing.T) {
	c, err := parseFlags(strings.Fields("--upper-kubeconfig u --lower-kubeconfig l --owner edge --node vk --class a=b"+
		" --copy-key velero.io/* --copy-key k8s.io/CloneOf --skip-key velero.io/backup-name --skip-key team --skip-key example.com/*"), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]bool{
		"app": true, "team": false, "teams": true, "example.com/a": false, "meta.helm.sh/release-name": false,
		"velero.io/exclude-from-backup": true, "velero.io/backup-name": false, "k8s.io/CloneOf": true, "k8s.io/CloneRequest": false,
	} {
		if got := c.options.CopyKey(key); got != want {
			t.Errorf("%s goes down: got %t, want %t", key, got, want)
		}
	}
}

func TestVersionNeedsNoOtherFlag(t *testing.T) {
	version = "v1.2.3"
	defer func() { version = "" }()
	var out strings.Builder
	if err := run(t.Context(), []string{"--version"}, &out); err != nil || !strings.HasPrefix(out.String(), "syncer v1.2.3 go") {
		t.Fatalf("got error %v and output %q", err, out.String())
	}
}

func TestOnlyAKubeconfigThatIsLeftOutMeansThePodsCluster(t *testing.T) {
	inCluster := func() (*rest.Config, error) { return &rest.Config{Host: "own"}, nil }
	for path, want := range map[string]string{"": "own", kubeconfigFor(t, "named"): "named"} {
		if config, err := loadConfig(path, inCluster); err != nil || config.Host != want {
			t.Errorf("%q: got %v and error %v, want host %s", path, config, err, want)
		}
	}
}

func mustParse(t *testing.T, flags string) config {
	t.Helper()
	c, err := parseFlags(strings.Fields("--lower-kubeconfig l --owner edge --node vk --class a=b "+flags), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestNamespaceFlagsChooseAndMap(t *testing.T) {
	for flags, want := range map[string]string{
		"":                      "shop>shop blog>blog",
		"--skip-namespace blog": "shop>shop",
		"--namespace blog --namespace kube-system":         "blog>blog kube-system>kube-system",
		"--map-namespace shop=store":                       "shop>store blog>blog",
		"--map-namespace shop=store --map-namespace *=all": "shop>store blog>all",
	} {
		o := mustParse(t, flags).options
		var served []string
		for _, name := range []string{"shop", "blog", "kube-system"} {
			if o.ServeNamespace(name) {
				served = append(served, name+">"+o.MapNamespace(name))
			}
		}
		if got := strings.Join(served, " "); got != want {
			t.Errorf("%s: got %s, want %s", flags, got, want)
		}
	}
}

func TestFlagsReachTheirOptionsAndCapabilitiesAreOffByDefault(t *testing.T) {
	if o := mustParse(t, "").options; o.DeleteOrphansAfter != 0 || o.Capacity != nil || o.Placeholder != nil || o.Projection != nil || len(o.SnapshotClasses) > 0 {
		t.Errorf("the defaults are %+v", o)
	}
	o := mustParse(t, "--delete-orphans-after 3h --max-orphan-share 0.5 --orphan-interval 2m --patience 1m --workers 3 --no-create-namespaces"+
		" --publish-capacity --capacity-namespace room --placeholder-image pause").options
	if o.DeleteOrphansAfter != 3*time.Hour || o.MaxOrphanShare != 0.5 || o.OrphanInterval != 2*time.Minute || o.Patience != time.Minute || o.Workers != 3 ||
		!o.DisableNamespaceCreation || o.Capacity.Namespace != "room" || o.Placeholder.Image != "pause" {
		t.Errorf("got %+v", o)
	}
}
