package main

import (
	"context"
	"errors"
	"io"

	dto "github.com/prometheus/client_model/go"
	"github.com/virtual-kubelet/virtual-kubelet/node/api"
	statsv1alpha1 "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
)

// noKubeletAPI is the rest of nodeutil.Provider, which only the kubelet port would call.
type noKubeletAPI struct{}

func (noKubeletAPI) GetContainerLogs(context.Context, string, string, string, api.ContainerLogOpts) (io.ReadCloser, error) {
	return nil, errors.ErrUnsupported
}

func (noKubeletAPI) RunInContainer(context.Context, string, string, string, []string, api.AttachIO) error {
	return errors.ErrUnsupported
}

func (noKubeletAPI) AttachToContainer(context.Context, string, string, string, api.AttachIO) error {
	return errors.ErrUnsupported
}

func (noKubeletAPI) PortForward(context.Context, string, string, int32, io.ReadWriteCloser) error {
	return errors.ErrUnsupported
}

func (noKubeletAPI) GetStatsSummary(context.Context) (*statsv1alpha1.Summary, error) {
	return nil, errors.ErrUnsupported
}

func (noKubeletAPI) GetMetricsResource(context.Context) ([]*dto.MetricFamily, error) {
	return nil, errors.ErrUnsupported
}
