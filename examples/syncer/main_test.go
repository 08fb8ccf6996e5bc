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
	all := both + " --owner edge --node vk --class a=b"

	for args, want := range map[string]string{
		"":                                       "--upper-kubeconfig is required",
		"--upper-kubeconfig " + good:             "--lower-kubeconfig is required",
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
