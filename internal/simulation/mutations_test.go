package simulation

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// mutation takes one safety rule out of the syncer, by replacing expressions.
type mutation struct {
	name string
	// theme is that of the seeds to try, or "" for all. For a race that seeds seldom reach, it is instead the path of the
	// package whose tests must notice.
	theme string
	edits []edit
}

// edit replaces the expression at source[file][from:to].
type edit struct {
	file        string
	from, to    int
	replacement string
}

// switchFile is added to each package that has an edit. One build then has every mutation, and the environment picks one.
const switchFile = `package %s

import "os"

var mutantName = os.Getenv("TANDEM_MUTANT")

func mutant[T any](name string, original, replacement T) T {
	if name == mutantName {
		return replacement
	}
	return original
}
`

var (
	brokenPromise = regexp.MustCompile(`seed (\d+) broke a promise: (.*)`)
	failedTest    = regexp.MustCompile(`--- FAIL: (\S+)`)
)

// make mutate is too slow for every change, but this much keeps its list from going out of date.
func TestEveryMutationStillApplies(t *testing.T) {
	if len(readMutations(t, readSyncer(t))) == 0 {
		t.Error("hack/mutations.txt lists no mutation")
	}
}

func TestEveryMutationIsCaught(t *testing.T) {
	names := strings.Fields(os.Getenv("TANDEM_MUTATE"))
	if len(names) == 0 {
		t.Skip("make mutate runs this")
	}
	source := readSyncer(t)
	all := readMutations(t, source)
	chosen := all
	if names[0] != "all" {
		chosen = nil
		for _, name := range names {
			i := slices.IndexFunc(all, func(m mutation) bool { return m.name == name })
			if i < 0 {
				t.Fatalf("hack/mutations.txt has no mutation named %s", name)
			}
			chosen = append(chosen, all[i])
		}
	}
	binary, overlay := buildMutants(t, source, all)
	seeds := fromEnv(t, "TANDEM_SEEDS", 5000)
	for _, m := range chosen {
		if strings.HasPrefix(m.theme, "./") {
			tryOnPackage(t, m, overlay)
			continue
		}
		run := func(env ...string) ([]byte, error) {
			cmd := exec.CommandContext(t.Context(), binary, "-test.run=TestPromisesHoldUnderFaults")
			cmd.Env = slices.Concat(os.Environ(), []string{"TANDEM_SEED=", "TANDEM_MUTANT=", "TANDEM_THEME=" + m.theme}, env)
			return cmd.CombinedOutput()
		}
		output, err := run("TANDEM_MUTANT="+m.name, fmt.Sprint("TANDEM_SEEDS=", seeds))
		// Only a broken promise counts, and only in a seed that the syncer as it is gets through.
		if found := brokenPromise.FindSubmatch(output); err == nil {
			t.Errorf("%s SURVIVED %d seeds", m.name, seeds)
		} else if found == nil {
			t.Errorf("%s FAILED WITHOUT BREAKING A PROMISE: %.1000s", m.name, output)
		} else if _, err := run("TANDEM_SEED=" + string(found[1])); err != nil {
			t.Errorf("%s: SEED %s FAILS WITHOUT THE MUTATION", m.name, found[1])
		} else {
			t.Logf("%s: caught by seed %s: %s", m.name, found[1], found[2])
		}
	}
}

// tryOnPackage expects a package's tests to fail with a mutation, and to pass without it.
func tryOnPackage(t *testing.T, m mutation, overlay string) {
	run := func(mutant string) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), "go", "test", "-count=1", "-vet=off", "-ldflags=-w", "-overlay", overlay, m.theme)
		cmd.Dir, cmd.Env = "../..", append(os.Environ(), "TANDEM_MUTANT="+mutant)
		return cmd.CombinedOutput()
	}
	if output, err := run(""); err != nil {
		t.Errorf("%s: %s FAILS WITHOUT THE MUTATION: %.1000s", m.name, m.theme, output)
	} else if output, _ := run(m.name); !failedTest.Match(output) {
		t.Errorf("%s SURVIVED the tests of %s", m.name, m.theme)
	} else {
		t.Logf("%s: caught by %s in %s", m.name, failedTest.FindSubmatch(output)[1], m.theme)
	}
}

// readSyncer returns the syncer's source by absolute path.
func readSyncer(t *testing.T) map[string]string {
	root, err := filepath.Abs("../../syncer")
	check(t, err)
	source := map[string]string{}
	check(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || filepath.Base(filepath.Dir(path)) == "search" {
			return err
		}
		text, err := os.ReadFile(path)
		source[path] = string(text)
		return err
	}))
	return source
}

func readMutations(t *testing.T, source map[string]string) (all []mutation) {
	list, err := os.ReadFile("../../hack/mutations.txt")
	check(t, err)
	for block := range strings.SplitSeq(strings.TrimSpace(string(list)), "\n\n") {
		lines := slices.DeleteFunc(strings.Split(block, "\n"), func(line string) bool { return strings.HasPrefix(line, "#") })
		if len(lines) == 0 {
			continue
		}
		var m mutation
		m.name, m.theme, _ = strings.Cut(lines[0], " ")
		for pair := range slices.Chunk(lines[1:], 2) {
			if len(pair) != 2 || !strings.HasPrefix(pair[0], "- ") || !strings.HasPrefix(pair[1], "+ ") {
				t.Fatalf("hack/mutations.txt: %s needs pairs of lines that start with - and +", m.name)
			}
			before, rest, _ := strings.Cut(strings.ReplaceAll(pair[0][2:], "¶", "\n"), "«")
			expression, after, marked := strings.Cut(rest, "»")
			text, places := before+expression+after, 0
			for file, code := range source {
				if i := strings.Index(code, text); i >= 0 {
					places += strings.Count(code, text)
					m.edits = append(m.edits, edit{file, i + len(before), i + len(before+expression), pair[1][2:]})
				}
			}
			if places != 1 || !marked {
				t.Errorf("hack/mutations.txt: %s needs the syncer to have this exactly once, with an expression in «»: %s", m.name, pair[0][2:])
			}
		}
		all = append(all, m)
	}
	return all
}

// buildMutants compiles the simulation with each edit as a call of mutant. The edited files are an overlay, so the
// checkout is never changed.
func buildMutants(t *testing.T, source map[string]string, all []mutation) (binary, overlayFile string) {
	if t.Failed() {
		t.FailNow()
	}
	// Of two insertions at one place, the one with the lower rank comes first, so that calls nest.
	type insertion struct {
		at, rank int
		text     string
	}
	insertions := map[string][]insertion{}
	for i, m := range all {
		for _, e := range m.edits {
			size := (e.to-e.from)*len(all) + i
			insertions[e.file] = append(insertions[e.file],
				insertion{e.from, -size, fmt.Sprintf("mutant(%q, ", m.name)}, insertion{e.to, size, ", " + e.replacement + ")"})
		}
	}
	dir, replace := t.TempDir(), map[string]string{}
	write := func(text string) string {
		file, err := os.CreateTemp(dir, "")
		check(t, err)
		_, err = file.WriteString(text)
		check(t, cmp.Or(err, file.Close()))
		return file.Name()
	}
	for file, list := range insertions {
		code := source[file]
		slices.SortFunc(list, func(a, b insertion) int { return cmp.Or(a.at-b.at, a.rank-b.rank) })
		for _, in := range slices.Backward(list) {
			code = code[:in.at] + in.text + code[in.at:]
		}
		folder := filepath.Dir(file)
		replace[file], replace[filepath.Join(folder, "mutant.go")] = write(code), write(fmt.Sprintf(switchFile, filepath.Base(folder)))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	check(t, err)
	binary, overlayFile = cmp.Or(os.Getenv("TANDEM_MUTANTS"), filepath.Join(dir, "mutants")), write(string(overlay))
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-ldflags=-w", "-overlay", overlayFile, "-o", binary, ".")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("the mutations do not compile: %v\n%s", err, output)
	}
	return binary, overlayFile
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
