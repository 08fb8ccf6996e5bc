package harness

import (
	"fmt"
	"path/filepath"
	"testing"
)

// PostgresImage is on a node once AddPostgres has been called.
const PostgresImage = "localhost/postgres:1"

// AddPostgres builds PostgresImage, and returns the folder of its programs.
func (n *Node) AddPostgres(t testing.TB) (bin string) {
	t.Helper()
	prefix, err := filepath.EvalSymlinks(Tools("postgresql")) // The programs have their own path built in.
	if err != nil {
		SkipFor(t, fmt.Errorf("there is no PostgreSQL: run hack/install-node.sh: %w", err))
	}
	image := Image{Name: PostgresImage}
	for _, pattern := range []string{
		"bin/postgres", "bin/initdb", "bin/psql", "lib/plpgsql.so", "lib/dict_snowball.so", "share/zoneinfo/UTC",
		"share/*.bki", "share/*.sql", "share/*.txt", "share/*.sample",
		"share/extension/plpgsql*", "share/timezonesets", "share/tsearch_data",
	} {
		paths, _ := filepath.Glob(filepath.Join(prefix, pattern)) // It fails only for a malformed pattern.
		image.Files = append(image.Files, paths...)
	}
	if err := n.AddImage(t.Context(), image); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(prefix, "bin")
}
