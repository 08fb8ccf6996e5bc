package node_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

const talker = `
apiVersion: v1
kind: Pod
metadata: {name: talker, labels: {app: talker}}
spec:
  nodeSelector: <here>
  containers:
    - name: main
      image: <shell>
      command: [sh, -c, "echo one; echo two; until [ -e /tmp/go ]; do sleep 0.5; done; echo three"]
  restartPolicy: Never`

// listeners counts the TCP ports that the provider has open.
func (f *fixture) listeners() (count int) {
	proc := fmt.Sprint("/proc/", f.provider.Pid())
	own := map[string]bool{}
	for _, fd := range need(filepath.Glob(proc + "/fd/*"))(f.t) {
		target, _ := os.Readlink(fd)
		own[target] = true
	}
	for _, table := range need(filepath.Glob(proc + "/net/tcp*"))(f.t) {
		for line := range strings.Lines(string(need(os.ReadFile(table))(f.t))) {
			const state, inode, listening = 3, 9, "0A"
			if fields := strings.Fields(line); fields[state] == listening && own["socket:["+fields[inode]+"]"] {
				count++
			}
		}
	}
	return count
}

// ask sends a request to the provider's port, and returns the status and the body.
func (f *fixture) ask(method, path, token string, certificates ...tls.Certificate) (int, string) {
	f.t.Helper()
	virtual := need(upper.Client.CoreV1().Nodes().Get(f.t.Context(), f.id, metav1.GetOptions{}))(f.t)
	url := fmt.Sprintf("https://127.0.0.1:%d%s", virtual.Status.DaemonEndpoints.KubeletEndpoint.Port, path)
	request := need(http.NewRequestWithContext(f.t.Context(), method, url, nil))(f.t)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, Certificates: certificates}}
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	must(f.t, err)
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, string(need(io.ReadAll(response.Body))(f.t))
}

func (f *fixture) token(account string) string {
	config, _, err := upper.ServiceAccount(f.t.Context(), f.namespace, account)
	must(f.t, err)
	return config.BearerToken
}

func TestLogsAndExec(t *testing.T) {
	parallel(t)
	f := newFixture(t, withKubeletPort()...)
	f.apply(talker, `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: nobody}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: operator}}`)
	f.run("create", "clusterrolebinding", f.id, "--clusterrole=system:kubelet-api-admin", "--serviceaccount="+f.namespace+":operator")
	f.awaitReady("app=talker", 1)

	t.Log("Logs take their options.")
	harness.Eventually(t, "the log", func() error { return equal(f.run("logs", "talker"), "one\ntwo\n") })
	must(t, errors.Join(
		equal(f.run("logs", "talker", "--tail=1"), "two\n"),
		equal(f.run("logs", "talker", "--tail=0"), ""),
		equal(f.run("logs", "talker", "--limit-bytes=2"), "on")))

	t.Log("Exec carries input, both outputs and the exit code.")
	must(t, equal(need(f.kubectl("shout", "exec", "--stdin", "talker", "--", "tr", "a-z", "A-Z"))(t), "SHOUT"))
	output, err := f.kubectl("", "exec", "talker", "--", "sh", "-c", "echo oops >&2; exit 7")
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 7 || !strings.HasPrefix(output, "oops\n") {
		t.Errorf("a command that exits with 7 gave %v", err)
	}

	t.Log("The port answers only those whom the upper cluster knows and allows.")
	logs, command := "/containerLogs/"+f.namespace+"/talker/main", "/exec/"+f.namespace+"/talker/main?output=1&command=true"
	lowerAdmin := need(tls.X509KeyPair(lower.Config.CertData, lower.Config.KeyData))(t)
	for method, path := range map[string]string{http.MethodGet: logs, http.MethodPost: command} {
		anonymous, _ := f.ask(method, path, "")
		foreign, _ := f.ask(method, path, "", lowerAdmin)
		unauthorized, _ := f.ask(method, path, f.token("nobody"))
		must(t, errors.Join(
			equal(anonymous, http.StatusUnauthorized), equal(foreign, http.StatusUnauthorized), equal(unauthorized, http.StatusForbidden)))
	}
	_, body := f.ask(http.MethodGet, logs, f.token("operator"))
	must(t, equal(body, "one\ntwo\n"))

	t.Log("A log that is followed streams until its container ends.")
	follow := upper.Kubectl(t.Context(), "logs", "--namespace", f.namespace, "--follow", "talker")
	stream := need(follow.StdoutPipe())(t)
	must(t, follow.Start())
	need(io.ReadFull(stream, make([]byte, len("one\ntwo\n"))))(t)
	f.run("exec", "talker", "--", "touch", "/tmp/go")
	must(t, equal(string(need(io.ReadAll(stream))(t)), "three\n"))
	must(t, follow.Wait())

	t.Log("Without the flag, no port is open and the node has no address.")
	must(t, equal(f.listeners(), 1))
	f.provider.Kill()
	f.flags = nil
	f.startProvider()
	harness.Eventually(t, "the address to go", func() error {
		return equal(len(need(upper.Client.CoreV1().Nodes().Get(t.Context(), f.id, metav1.GetOptions{}))(t).Status.Addresses), 0)
	})
	must(t, equal(f.listeners(), 0))
}
