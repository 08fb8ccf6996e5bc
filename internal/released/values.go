package main

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
)

// compiled returns the compiler's view of the package in a folder.
func compiled(folder string) (*types.Package, error) {
	list := exec.Command("go", "list", "-export", "-f", "{{.ImportPath}} {{.Export}}")
	list.Dir, list.Stderr = folder, os.Stderr
	out, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	path, export, _ := strings.Cut(strings.TrimSpace(string(out)), " ")
	open := func(string) (io.ReadCloser, error) { return os.Open(export) }
	return importer.ForCompiler(token.NewFileSet(), "gc", open).Import(path)
}

// freeze writes out a constant's value, or a variable's type, where the source takes it from another package. A record
// that named the other package would change with it, and may not import it if it is internal.
func freeze(spec *ast.ValueSpec, from *types.Package) {
	if len(spec.Values) != 1 {
		return
	}
	if _, borrowed := spec.Values[0].(*ast.SelectorExpr); !borrowed {
		return
	}
	object := from.Scope().Lookup(spec.Names[0].Name)
	if basic, ok := object.Type().(*types.Basic); !ok || basic.Info()&types.IsUntyped == 0 {
		spec.Type = ast.NewIdent(types.TypeString(object.Type(), types.RelativeTo(from)))
	}
	spec.Values = nil
	if constant, ok := object.(*types.Const); ok {
		spec.Values = []ast.Expr{ast.NewIdent(constant.Val().ExactString())}
	}
}
