package csidriver

import (
	"context"
	"crypto/rand"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// hostDisks is the folder of the disks, as the Host sees it.
const hostDisks = "/var/lib/disks"

// Host is a real node that keeps a driver's disks. Each is a tmpfs of its volume's size, which fills up and can grow.
// A user namespace can mount no other file system with a size, and has no block devices.
type Host struct {
	// Name is the node's name, and its value of TopologyKey.
	Name string
	// Root is the path by which this process reads the node's files.
	Root string
	// Run runs a command as the node's root, and returns what it prints.
	Run func(ctx context.Context, command ...string) (string, error)
}

// NewOnHost is New for a driver that has a node service.
func NewOnHost(host Host, findClass ClassFinder) (*Driver, error) {
	d := New(filepath.Join(host.Root, hostDisks), findClass)
	d.host = &host
	return d, host.script(`mkdir -p "$1"`, hostDisks)
}

// script runs shell commands to their end, since a call that is given up must not leave half a disk.
func (h *Host) script(commands string, args ...string) error {
	if _, err := h.Run(context.Background(), append([]string{"sh", "-ec", commands, "sh"}, args...)...); err != nil {
		return status.Error(codes.Internal, err.Error())
	}
	return nil
}

func hostDir(handle string) string { return path.Join(hostDisks, handle) }

func (h *Host) makeDisk(prefix, source string, size int64) (handle string, err error) {
	handle = prefix + strings.ToLower(rand.Text())
	err = h.script(`mkdir "$1"; mount -t tmpfs -o "size=$2,mode=755" disk "$1"`, hostDir(handle), strconv.FormatInt(size, 10))
	if err != nil || source == "" {
		return handle, err
	}
	if err := h.copyDisk(source, handle); err != nil {
		_ = h.removeDisk(handle)
		return "", err
	}
	return handle, nil
}

func (h *Host) copyDisk(from, to string) error {
	return h.script(`cp -a "$1/." "$2"`, hostDir(from), hostDir(to))
}

func (h *Host) removeDisk(handle string) error {
	return h.script(`umount "$1"; rmdir "$1"`, hostDir(handle))
}

// growDisk leaves out the present options, which name the owner by an id that the node does not have.
func (h *Host) growDisk(handle string, size int64) error {
	return h.script(`mount --options-mode ignore -o "remount,size=$2" "$1"`, hostDir(handle), strconv.FormatInt(size, 10))
}

func (h *Host) mount(handle, target string, readOnly bool) error {
	options := "bind"
	if readOnly {
		options += ",ro"
	}
	return h.script(`mkdir -p "$2"; mountpoint -q "$2" || mount -o "$3" "$1" "$2"`, hostDir(handle), target, options)
}

func (h *Host) unmount(target string) error {
	return h.script(`if mountpoint -q "$1"; then umount "$1"; fi; rm -df "$1"`, target)
}
