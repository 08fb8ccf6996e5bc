package production

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
)

// compareKustomize needs an installation with all the capabilities. The page's kustomization must describe the same objects, but for
// the Deployment's name, and the server must accept it.
func (d *desk) compareKustomize(flags string) {
	d.Helper()
	d.must(os.CopyFS(filepath.Join(d.dir, "deploy"), os.DirFS("../../deploy")))
	blocks := d.blocks("With kustomize")
	site := blocks[0] + "      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --snapshot-class=$CLASS=$LOWER_CLASS}\n" +
		"components:\n"
	for _, name := range []string{"projection", "capacity", "placeholder", "snapshots"} {
		site += "  - ../deploy/overlays/" + name + "\n"
	}
	write := func(text string) string { return "mkdir -p site; cat > site/kustomization.yaml <<EOF\n" + text + "EOF" }
	d.run(write(site+"  - ../deploy/overlays/capacity-on\n"), "upper apply -k site --dry-run=server")

	ownNames := strings.NewReplacer("syncer-"+d.id, "syncer", "instance: "+d.id, "instance: default")
	documents := func(text string) (all []string) {
		for document := range strings.SplitSeq(ownNames.Replace(text), "---\n") {
			// The order of the syncer's flags differs, and only install labels the Deployment itself with its instance.
			lines := slices.Compact(slices.Sorted(slices.Values(strings.Fields(strings.ReplaceAll(document, ": ", ":")))))
			all = append(all, strings.Join(lines, " "))
		}
		return slices.DeleteFunc(slices.Sorted(slices.Values(all)), func(document string) bool { return document == "" })
	}
	printed := d.run(`kubectl tandem install upper $FLAGS ` + flags + ` --schedule-by-capacity --no-classes --image "$IMAGE"`)
	if diff := cmp.Diff(documents(d.run("kubectl kustomize site")), documents(printed)); diff != "" {
		d.Errorf("kustomize (-) and install (+) differ:\n%s", diff)
	}

	// A further lower cluster, with a generated Secret.
	site = strings.Replace(site, "resources: [../deploy]\n", blocks[1], 1)
	site = regexp.MustCompile(`.*secretName.*\n`).ReplaceAllString(site, "")
	site += "secretGenerator: [{name: lower-kubeconfig, namespace: tandem, files: [kubeconfig]}]\n"
	d.expect(d.run(write(site), "cp kubeconfig site",
		`upper create -k site --dry-run=server -o 'jsonpath={.metadata.name} {.spec.selector.matchLabels} {..secretName}{"\n"}'`),
		`(?s)\n(lower-kubeconfig-edge-2-\w+) .*syncer-edge-2 .*instance":"edge-2".* lower-kubeconfig-edge-2-\w+\n`+
			`syncer-edge-2 .*instance":"edge-2"`)
}
