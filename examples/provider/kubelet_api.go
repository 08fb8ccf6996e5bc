package main

import (
	"context"
	"io"
	"net/http"

	"github.com/virtual-kubelet/virtual-kubelet/errdefs"
	"github.com/virtual-kubelet/virtual-kubelet/node/api"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/remotecommand"
)

// kubeletAPI passes requests for logs and exec on to the lower pod.
type kubeletAPI struct {
	*provider
	lowerConfig *rest.Config
}

// hasTail is the context key for whether a request has tailLines. virtual-kubelet passes 0 for "none" and for "all" alike.
type hasTail struct{}

func (k kubeletAPI) handler() http.Handler {
	routes := api.PodHandler(api.PodHandlerConfig{
		GetContainerLogs: k.logs, RunInContainer: k.exec, StreamIdleTimeout: streamIdleTimeout,
	}, false)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		routes.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), hasTail{}, r.URL.Query().Has("tailLines"))))
	})
}

// lowerPodFor finds only the lower pod that was made for this very pod, never a stranger's or an earlier one's.
func (k kubeletAPI) lowerPodFor(namespace, name string) (*corev1.Pod, error) {
	if _, lower, _ := k.podsOf(cache.NewObjectName(namespace, name)); lower != nil {
		return lower, nil
	}
	return nil, errdefs.NotFoundf("pod %s/%s has no lower pod", namespace, name)
}

func (k kubeletAPI) logs(ctx context.Context, namespace, name, container string, asked api.ContainerLogOpts) (io.ReadCloser, error) {
	lower, err := k.lowerPodFor(namespace, name)
	if err != nil {
		return nil, err
	}
	options := &corev1.PodLogOptions{Container: container, Follow: asked.Follow, Previous: asked.Previous, Timestamps: asked.Timestamps}
	if ctx.Value(hasTail{}) == true {
		options.TailLines = new(int64(asked.Tail))
	}
	if asked.LimitBytes > 0 {
		options.LimitBytes = new(int64(asked.LimitBytes))
	}
	if asked.SinceSeconds > 0 {
		options.SinceSeconds = new(int64(asked.SinceSeconds))
	}
	if !asked.SinceTime.IsZero() {
		options.SinceTime = &metav1.Time{Time: asked.SinceTime}
	}
	return k.lower.CoreV1().Pods(lower.Namespace).GetLogs(lower.Name, options).Stream(ctx)
}

func (k kubeletAPI) exec(ctx context.Context, namespace, name, container string, command []string, streams api.AttachIO) error {
	lower, err := k.lowerPodFor(namespace, name)
	if err != nil {
		return err
	}
	request := k.lower.CoreV1().RESTClient().Post().Namespace(lower.Namespace).Resource("pods").Name(lower.Name).SubResource("exec")
	request.VersionedParams(&corev1.PodExecOptions{
		Container: container, Command: command, TTY: streams.TTY(),
		Stdin: streams.Stdin() != nil, Stdout: streams.Stdout() != nil, Stderr: streams.Stderr() != nil,
	}, scheme.ParameterCodec)
	executor, err := remotecommand.NewSPDYExecutor(k.lowerConfig, http.MethodPost, request.URL())
	if err != nil {
		return err
	}
	// The error is not wrapped, so that virtual-kubelet finds the command's exit code in it.
	return executor.StreamWithContext(ctx, remotecommand.StreamOptions{
		Stdin: streams.Stdin(), Stdout: streams.Stdout(), Stderr: streams.Stderr(),
		Tty: streams.TTY(), TerminalSizeQueue: terminalSizes{streams.Resize(), ctx.Done()},
	})
}

type terminalSizes struct {
	sizes <-chan api.TermSize
	done  <-chan struct{}
}

func (t terminalSizes) Next() *remotecommand.TerminalSize {
	select {
	case size := <-t.sizes:
		if size != (api.TermSize{}) { // virtual-kubelet sends zeros without end once the client has no more sizes.
			return &remotecommand.TerminalSize{Width: size.Width, Height: size.Height}
		}
	case <-t.done:
	}
	return nil
}
