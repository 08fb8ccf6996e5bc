package node_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/test/harness"
)

func settings(value string) string {
	return fmt.Sprintf(`
{apiVersion: v1, kind: Secret, metadata: {name: settings}, stringData: {password: secret-%[1]s}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {color: color-%[1]s}}`, value)
}

// reader prints its environment and its files, over and over. The Secret "extra" is optional.
func reader(name string) string {
	return `
apiVersion: v1
kind: Pod
metadata: {name: ` + name + `, labels: {app: ` + name + `}}
spec:
  nodeSelector: <here>
  serviceAccountName: reader
  containers:
    - name: reader
      image: <shell>
      command: [sh, -c, "trap exit TERM; while sleep 1; do echo $password $color / $(grep -hs . /secret/* /map/* /both/* /extra/*); done"]
      env: [{name: password, valueFrom: {secretKeyRef: {name: settings, key: password}}}]
      envFrom: [{configMapRef: {name: settings}}]
      volumeMounts:
        - {name: secret, mountPath: /secret}
        - {name: map, mountPath: /map}
        - {name: both, mountPath: /both}
        - {name: extra, mountPath: /extra}
  volumes:
    - {name: secret, secret: {secretName: settings}}
    - {name: map, configMap: {name: settings}}
    - {name: both, projected: {sources: [{secret: {name: settings}}, {serviceAccountToken: {path: token}}]}}
    - {name: extra, secret: {secretName: extra, optional: true}}`
}

func (f *fixture) awaitLastLine(pod corev1.Pod, want string) {
	f.t.Helper()
	logs := lower.Client.CoreV1().Pods(f.id).GetLogs(f.below(pod).Name, &corev1.PodLogOptions{TailLines: new(int64(1))})
	harness.Eventually(f.t, "pod "+pod.Name+" to print its settings", func() error {
		line, _ := logs.DoRaw(f.t.Context())
		return equal(string(line), want+"\n")
	})
}

// awaitLowerValues waits for the Secrets and ConfigMaps of the lower namespace to hold these values and no others.
func (f *fixture) awaitLowerValues(want ...string) {
	f.t.Helper()
	core, all := lower.Client.CoreV1(), metav1.ListOptions{}
	harness.Eventually(f.t, "the lower Secrets and ConfigMaps", func() error {
		var got []string
		for _, secret := range need(core.Secrets(f.id).List(f.t.Context(), all))(f.t).Items {
			got = append(got, string(secret.Data["password"]))
		}
		for _, configMap := range need(core.ConfigMaps(f.id).List(f.t.Context(), all))(f.t).Items {
			got = append(got, configMap.Data["color"])
		}
		slices.Sort(got)
		slices.Sort(want)
		return equal(strings.Join(got, " "), strings.Join(want, " "))
	})
}

func (f *fixture) addStranger(name string) {
	f.t.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"password": "stranger"}}
	need(lower.Client.CoreV1().Secrets(f.id).Create(f.t.Context(), secret, metav1.CreateOptions{}))(f.t)
}

func TestPodGetsItsOwnSecretsAndConfigMaps(t *testing.T) {
	parallel(t)
	f := newFixture(t)
	neighbour := f.tenant(t)
	f.addStranger("settings")
	f.addStranger("extra")

	t.Log("Two upper namespaces share a lower one, which has Secrets of the same names. Only what a pod names goes down.")
	f.apply(settings("a"), reader("first"), reader("second"), `
{apiVersion: v1, kind: Secret, metadata: {name: unused}, stringData: {password: unused}}`)
	neighbour.apply(settings("b"), reader("first"))
	first, second, theirs := f.awaitReady("app=first", 1)[0], f.awaitReady("app=second", 1)[0], neighbour.awaitReady("app=first", 1)[0]
	f.awaitLastLine(first, "secret-a color-a / secret-a color-a secret-a")
	f.awaitLastLine(theirs, "secret-b color-b / secret-b color-b secret-b")
	f.awaitLowerValues("secret-a", "color-a", "secret-b", "color-b", "stranger", "stranger")

	t.Log("Changes reach the files, and so does a Secret that comes later. A token's type stays upstairs.")
	f.apply(settings("c"), `
apiVersion: v1
kind: Secret
metadata: {name: extra, annotations: {kubernetes.io/service-account.name: default}}
type: kubernetes.io/service-account-token
stringData: {password: late}`)
	f.awaitLastLine(first, "secret-a color-a / secret-c color-c secret-c late")

	t.Log("A copy that is deleted below comes back, and one whose original is deleted goes.")
	copyName := f.below(first).Spec.Volumes[0].Secret.SecretName
	must(t, lower.Client.CoreV1().Secrets(f.id).Delete(t.Context(), copyName, metav1.DeleteOptions{}))
	f.run("delete", "secret/extra")
	f.awaitLowerValues("secret-c", "color-c", "secret-b", "color-b", "stranger", "stranger")

	t.Log("The copies go after their last pod, even if that goes while the provider is down.")
	f.run("delete", "pod/first")
	neighbour.run("delete", "pod/first")
	f.awaitLowerValues("secret-c", "color-c", "stranger", "stranger")
	f.provider.Kill()
	f.run("delete", "pod/"+second.Name, "--force")
	f.startProvider()
	f.awaitLowerValues("stranger", "stranger")

	t.Log("A stranger's Secret with the very name of a copy is not overwritten, and not given to the pod.")
	f.addStranger(copyName)
	f.apply(reader("third"))
	harness.Eventually(t, "the pod to say why it waits", func() error {
		return equal(strings.Contains(f.pods("app=third")[0].Status.Message, copyName+" already exists and was not made for"), true)
	})
	if f.below(f.pods("app=third")[0]) != nil {
		t.Error("it has a lower pod")
	}
	f.run("delete", "pod/third")
	f.awaitLowerValues("stranger", "stranger", "stranger")
}
