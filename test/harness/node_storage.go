package harness

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// registrar answers the kubelet when that finds the driver's socket.
type registrar struct {
	registration.UnimplementedRegistrationServer
}

func (registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: Driver, SupportedVersions: []string{"1.0.0"}}, nil
}

func (registrar) NotifyRegistrationStatus(
	context.Context, *registration.RegistrationStatus,
) (*registration.RegistrationStatusResponse, error) {
	return &registration.RegistrationStatusResponse{}, nil
}

// registerWithKubelet returns once the node's CSINode names the driver.
func (p *Provisioner) registerWithKubelet(ctx context.Context, node *Node) error {
	socket := filepath.Join(node.dir, "csi")
	err := p.serve(socket, func(server grpc.ServiceRegistrar) {
		p.Register(server)
		registration.RegisterRegistrationServer(server, registrar{})
	})
	if err != nil {
		return err
	}
	// The kubelet dials a socket as soon as it appears, so this one must be its own by then.
	if err := errors.Join(os.Chown(socket, nodeRoot, nodeRoot), os.Rename(socket, filepath.Join(node.dir, "registry", "csi"))); err != nil {
		return err
	}
	return Poll(ctx, "the kubelet to register the driver", func() error {
		csiNode, err := node.cluster.Client.StorageV1().CSINodes().Get(ctx, node.Name, metav1.GetOptions{})
		if err == nil && len(csiNode.Spec.Drivers) == 0 {
			err = errors.New("its CSINode has no driver:\n" + node.Log())
		}
		return err
	})
}
