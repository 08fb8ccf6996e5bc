package harness

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// ShellImage is on every Node. It has sh, bash, coreutils, GNU tar, find, grep, sed, gzip and diff, as this machine has them.
const ShellImage = "localhost/shell:1"

const (
	pauseImage = "localhost/pause:1" // containerd.toml names it too.
	passwd     = "root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n"
)

// Image is ShellImage with more of this machine's files. Its default command is sh. It knows the users 0 and 1000.
type Image struct {
	// Name is a reference with a tag other than latest, such as localhost/tool:1, so that no kubelet tries to pull it.
	Name string
	// Programs go on the PATH. Each comes with the shared libraries that it loads.
	Programs []string
	// Files are files and folders that keep their paths. Programs among them come with their libraries too.
	Files []string
	// User is who its containers run as by default.
	User int
}

// AddImage builds an image and gives it to the node.
func (n *Node) AddImage(ctx context.Context, image Image) error {
	shell, err := shellLayer()
	if err != nil {
		return err
	}
	own, err := layerOf(image.Programs, image.Files)
	if err != nil {
		return fmt.Errorf("image %s: %w", image.Name, err)
	}
	return n.importImage(ctx, image.Name, fmt.Sprintf(`{"Env": ["PATH=/usr/bin"], "Cmd": ["sh"], "User": "%d"}`, image.User), shell, own)
}

func (n *Node) addBaseImages(ctx context.Context) error {
	busybox, err := exec.LookPath(filepath.Join(nodeTools(), "bin/busybox"))
	if err != nil {
		busybox = filepath.Join(nodeTools(), "usr/bin/busybox") // Debian 13 moved it.
	}
	pause, err := layerOf([]string{busybox}, nil)
	if err != nil {
		return err
	}
	const config = `{"Env": ["PATH=/usr/bin"], "Cmd": ["busybox", "sh", "-c", "trap exit TERM; busybox sleep 365d & wait"]}`
	return errors.Join(n.importImage(ctx, pauseImage, config, pause), n.AddImage(ctx, Image{Name: ShellImage}))
}

var shellLayer = sync.OnceValues(func() ([]byte, error) {
	listed, err := outputOf(exec.Command("dpkg-query", "--listfiles",
		"dash", "bash", "coreutils", "tar", "findutils", "grep", "sed", "gzip", "diffutils"))
	if err != nil {
		return nil, err
	}
	return layerOf(regexp.MustCompile(`(?m)^(/usr)?/bin/.+$`).FindAllString(listed, -1), nil)
})

// importImage takes the defaults of its containers as JSON.
func (n *Node) importImage(ctx context.Context, name, config string, layers ...[]byte) error {
	files := archive{}
	var names, digests []string
	for _, layer := range layers {
		sum := fmt.Sprintf("%x", sha256.Sum256(layer))
		files[sum] = entry{mode: 0o644, data: layer}
		names, digests = append(names, `"`+sum+`"`), append(digests, `"sha256:`+sum+`"`)
	}
	files["config.json"] = entry{mode: 0o644, data: fmt.Appendf(nil,
		`{"os": "linux", "architecture": %q, "config": %s, "rootfs": {"type": "layers", "diff_ids": [%s]}}`,
		runtime.GOARCH, config, strings.Join(digests, ","))}
	files["manifest.json"] = entry{mode: 0o644, data: fmt.Appendf(nil,
		`[{"Config": "config.json", "RepoTags": [%q], "Layers": [%s]}]`, name, strings.Join(names, ","))}
	packed, err := files.pack()
	if err != nil {
		return err
	}
	cmd := n.sandbox.command(ctx, "ctr", "--connect-timeout", Patience.String(), "--namespace", "k8s.io",
		"images", "import", "--snapshotter", "native", "-")
	cmd.Stdin = bytes.NewReader(packed)
	_, err = outputOf(cmd)
	return err
}

// layerOf packs programs, files and their libraries. Links to files become copies.
func layerOf(programs, files []string) ([]byte, error) {
	layer := archive{
		"/bin":        {mode: 0o777, link: "usr/bin"},
		"/tmp":        {mode: 0o1777, folder: true},
		"/etc/passwd": {mode: 0o644, data: []byte(passwd)},
	}
	sources := map[string]string{} // From a path in the image to one on the machine.
	for _, program := range programs {
		sources["/usr/bin/"+filepath.Base(program)] = program
	}
	for _, root := range files {
		err := filepath.WalkDir(root, func(path string, file fs.DirEntry, err error) error {
			if err == nil && !file.IsDir() {
				sources[path] = path
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	var binaries []string
	for path, source := range sources {
		if err := layer.copy(path, source); err != nil {
			return nil, err
		}
		if bytes.HasPrefix(layer[path].data, []byte("\x7fELF")) {
			binaries = append(binaries, source)
		}
	}
	for _, library := range librariesOf(binaries) {
		if err := layer.copy(filepath.Clean(library), library); err != nil {
			return nil, err
		}
	}
	return layer.pack()
}

var libraryLine = regexp.MustCompile(`(/\S+) \(0x`)

func librariesOf(binaries []string) []string {
	// ldd fails for a static program, and still lists the libraries of the others.
	listed, _ := exec.Command("ldd", binaries...).Output()
	libraries := map[string]bool{}
	for _, match := range libraryLine.FindAllSubmatch(listed, -1) {
		libraries[string(match[1])] = true
	}
	return slices.Collect(maps.Keys(libraries))
}

// archive is the content of a tar file, by path.
type archive map[string]entry

type entry struct {
	mode   int64
	data   []byte
	link   string
	folder bool
}

func (a archive) copy(path, source string) error {
	data, err := os.ReadFile(source)
	a[path] = entry{mode: 0o755, data: data}
	return err
}

func (a archive) pack() ([]byte, error) {
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	for _, path := range slices.Sorted(maps.Keys(a)) {
		file := a[path]
		header := &tar.Header{Name: strings.TrimPrefix(path, "/"), Mode: file.mode, Size: int64(len(file.data)), Linkname: file.link}
		switch {
		case file.folder:
			header.Typeflag = tar.TypeDir
		case file.link != "":
			header.Typeflag = tar.TypeSymlink
		}
		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(file.data); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return packed.Bytes(), err
}
