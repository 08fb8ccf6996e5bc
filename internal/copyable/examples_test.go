// Package copyable_test checks that each example compiles when it is copied alone, and that the manual's links lead somewhere.
package copyable_test

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"testing"
)

// go test compiles the examples in their package. It remains to show that they use nothing of it.
func TestExamplesNeedOnlyTheirImports(t *testing.T) {
	for _, pkg := range []string{"assumecache", "versioncache", "finalizer", "syncer", "syncer/syncertest"} {
		paths, err := filepath.Glob(filepath.Join("..", "..", pkg, "*_test.go"))
		if err != nil {
			t.Fatal(err)
		}
		count := 0
		for _, path := range paths {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
			if err != nil {
				t.Fatal(err)
			}
			for _, example := range doc.Examples(file) {
				count++
				// go/doc makes no program of an example that needs another file, and adds what it needs of its own file.
				if example.Play == nil || hasHelpers(example.Play) {
					t.Errorf("%s: Example%s uses a name that is declared outside it", path, example.Name)
				}
			}
		}
		if count == 0 {
			t.Errorf("%s has no examples", pkg)
		}
	}
}

// Go lets no other module import an internal package.
func TestExampleProgramsImportNothingInternal(t *testing.T) {
	paths, err := filepath.Glob("../../examples/*/*.go")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no example, or %v", err)
	}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		for _, imported := range file.Imports {
			if strings.Contains(imported.Path.Value, "/internal/") {
				t.Errorf("%s imports %s", path, imported.Path.Value)
			}
		}
	}
}

func hasHelpers(program *ast.File) bool {
	for _, decl := range program.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			if decl.Name.Name != "main" {
				return true
			}
		case *ast.GenDecl:
			if decl.Tok != token.IMPORT {
				return true
			}
		}
	}
	return false
}
