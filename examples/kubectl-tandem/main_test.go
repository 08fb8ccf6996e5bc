package main

import (
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/tandem/tandem/syncer/inspect"
)

// test/production runs the plugin on real clusters.

func TestFlagsWorkBeforeBetweenAndAfterTheWords(t *testing.T) {
	for _, args := range []string{
		"describe db -n get --context up -o json",
		"describe -n=get db --context=up --output=json",
		"-n get --context up describe -ojson pvc/db",
		"--context up describe db -nget -o=json",
	} {
		s := &session{out: io.Discard}
		if c, err := parse(strings.Fields(args), s); err != nil || c.name != "describe" || s.claim != "db" || s.namespace != "get" || s.upper.context != "up" || !s.json {
			t.Errorf("%s: got %s with %+v, and error %v", args, c.name, s, err)
		}
	}
}

func TestMistakesGetAnErrorThatNamesTheCause(t *testing.T) {
	t.Setenv("KUBECONFIG", t.TempDir()+"/absent")
	t.Setenv("KUBERNETES_SERVICE_HOST", "") // The test may itself run in a pod.
	const flags = "check --lower-context down --owner edge --node vk --class a=b"
	for args, want := range map[string]string{
		"list":                         `unknown command "list"`,
		"get --nope":                   "nope",
		"get -o yaml":                  "the only format is json",
		"get a b":                      `unexpected argument "b"`,
		"get db -A":                    "all namespaces",
		"get":                          "no kubeconfig names the upper cluster",
		"get --kubeconfig /missing":    "/missing",
		"get --context nope":           "nope",
		"describe":                     "needs the name of a claim",
		"orphans":                      "--lower-kubeconfig or --lower-context",
		"orphans db":                   `unexpected argument "db"`,
		"check":                        "--owner is required",
		"check --owner edge":           "--node",
		"check --owner edge --node vk": "--class is required",
		flags + " --class fast":        "= between them",
		flags + " --account syncer":    "NAMESPACE/NAME",
		flags:                          "the kubeconfig of the lower cluster",
	} {
		var out strings.Builder
		if err := run(t.Context(), strings.Fields(args), &out, &out); err == nil || !strings.Contains(err.Error(), want) || out.Len() > 0 {
			t.Errorf("%s: got error %v and output %q, want %q", args, err, out.String(), want)
		}
	}
}

func TestHelpListsCommandsAndFlags(t *testing.T) {
	for args, want := range map[string]string{"": "describe CLAIM", "--help": "orphans", "check -h": "-class UPPER=LOWER", "describe db --help": "-lower-context"} {
		var out strings.Builder
		if err := run(t.Context(), strings.Fields(args), &out, io.Discard); err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("%s: got error %v and output %q", args, err, out.String())
		}
	}
}

func TestPrintedCommandsNameTheirClusterAndSurviveAShell(t *testing.T) {
	var out strings.Builder
	s := &session{out: &out, upper: address{"my config", "up"}, lower: address{context: "down"}}
	s.printAdvice("# ", inspect.Advice{Text: "one\nline\x1b[2J", Commands: []inspect.Command{
		{Cluster: inspect.Lower, Args: []string{"get", "it's $HOME; `x` *"}},
		{Cluster: inspect.Upper, Args: []string{"fail"}, Input: `{"a":"%d'"}`},
		{Cluster: inspect.Upper, Args: []string{"never"}},
	}})
	const kubectl = `kubectl() { printf '[%s]' "$@"; [ "$3" != fail ] || { cat; return 1; }; }` + "\n"
	got, _ := exec.Command("sh", "-c", kubectl+out.String()).CombinedOutput() // Its second command fails.
	const want = "[--kubeconfig=my config][--context=down][get][it's $HOME; `x` *]" + `[--kubeconfig=my config][--context=up][fail]{"a":"%d'"}`
	if string(got) != want || strings.Contains(out.String(), "\x1b") {
		t.Errorf("printed:\n%s\nwhich gives %s", &out, got)
	}
}
