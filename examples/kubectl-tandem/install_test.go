package main

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const served = " --owner edge --node vk --class a=b "

func TestInstallRefusesWhatWouldNotRun(t *testing.T) {
	for args, want := range map[string]string{
		"":                   "one of lower, credential, upper and trial",
		"middle":             "one of lower, credential, upper and trial",
		"upper" + served:     "--image is required",
		"upper --image i":    "--owner is required",
		"trial --owner edge": "--node",
		"lower --to file":    "only for the credential",
		"upper --image i" + served + "--owner a/b":            "Options.Owner",
		"upper --image i" + served + "--patience soon":        "-patience",
		"upper --image i" + served + "--map-namespace a":      "not the name of a namespace",
		"upper --image i" + served + "--retire":               "-retire",
		"upper --image i" + served + "--schedule-by-capacity": "needs --publish-capacity",
		"credential --to -":                                   "--owner is required",
		"credential --owner edge --lower-context down":        "say where the credential goes",
		"credential --owner edge --to -":                      "--lower-kubeconfig or --lower-context",
		"credential --owner edge --to - --token-duration 1s":  "at least 10m",
		"credential --owner edge --to - --lower-server lower": "not an https URL",
	} {
		var out strings.Builder
		err := run(t.Context(), strings.Fields("install "+args), &out, &out)
		if err == nil || !strings.Contains(err.Error(), want) || out.Len() > 0 {
			t.Errorf("%s: got error %v and output %q, want %q", args, err, out.String(), want)
		}
	}
}

func TestInstallPrintsTheSameTextForTheSameFlags(t *testing.T) {
	for args, want := range map[string]string{
		"upper --image i --owner edge --node-label a=1 --node-label b=2 --class x=1 --class y=2 --class =": "key: b\n",

		"upper --image i" + served + "--publish-capacity --capacity-namespace room": "capacity\n  namespace: room\n",
		"upper --image i" + served + "--mirror --workers 4":                         "- --mirror\n        - --workers=4\n",
		"upper --no-deployment" + served:                                            "namespace: tandem\n---\nallowVolumeExpansion",
		"lower --project-driver nfs -o json":                                        `"name": "tandem-syncer-projection"`,
	} {
		texts := map[string]bool{}
		for range 5 {
			var out strings.Builder
			err := run(t.Context(), strings.Fields("install "+args), &out, io.Discard)
			if err != nil || !strings.Contains(out.String(), want) {
				t.Fatalf("%s: want %q, got error %v and:\n%s", args, want, err, &out)
			}
			texts[out.String()] = true
		}
		if len(texts) != 1 {
			t.Errorf("%s: %d different texts", args, len(texts))
		}
	}
}

func TestCredentialGoesOnlyToItsFileAndHasNothingOfTheAdministrators(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "status": {"token": "granted"}}`)
	}))
	defer server.Close()
	t.Chdir(t.TempDir())
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	must(os.WriteFile("ca.crt", authority, 0o600))
	must(os.WriteFile("admin", fmt.Appendf(nil, `
clusters: [{name: down, cluster: {server: %q, certificate-authority: ca.crt}}]
users: [{name: admin, user: {token: almighty}}]
contexts: [{name: down, context: {cluster: down, user: admin}}]`, server.URL), 0o600))
	must(os.WriteFile("secret.yaml", nil, 0o644))

	var out, notes strings.Builder
	const args = "install credential --owner edge --kubeconfig admin --lower-context down --lower-server https://lower.test --to secret.yaml"
	must(run(t.Context(), strings.Fields(args), &out, &notes))
	info, err := os.Stat("secret.yaml")
	if err != nil || info.Mode().Perm() != 0o600 || out.Len() > 0 || strings.Contains(notes.String(), "granted") {
		t.Fatalf("the file is %v with error %v, the output %q and the notes %q", info, err, &out, &notes)
	}

	text, err := os.ReadFile("secret.yaml")
	must(err)
	var secret corev1.Secret
	must(yaml.Unmarshal(text[bytes.LastIndex(text, []byte("---\n")):], &secret))
	mounted := t.TempDir()
	for name, content := range secret.Data {
		if must(os.WriteFile(filepath.Join(mounted, name), content, 0o600)); bytes.Contains(content, []byte("almighty")) {
			t.Errorf("%s has the administrator's token", name)
		}
	}
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(mounted, "kubeconfig"))
	must(err)
	if config.BearerToken != "granted" || config.Host != "https://lower.test" || !bytes.Equal(config.CAData, authority) {
		t.Errorf("a replica would have %v", config)
	}
	synctest.Test(t, func(t *testing.T) {
		client, err := rest.HTTPWrappersForConfig(config, echoAuthorization{})
		for _, token := range []string{"granted", "renewed"} {
			must(errors.Join(err, os.WriteFile(filepath.Join(mounted, "token"), []byte(token), 0o600)))
			time.Sleep(time.Minute)
			_, got := client.RoundTrip(&http.Request{Header: http.Header{}}) //nolint:bodyclose // It has none.
			if got.Error() != "Bearer "+token {
				t.Errorf("a running replica sends %q, want the token %s", got, token)
			}
		}
	})
}

// echoAuthorization sends nothing.
type echoAuthorization struct{}

func (echoAuthorization) RoundTrip(r *http.Request) (*http.Response, error) {
	return nil, errors.New(r.Header.Get("Authorization"))
}
