package finalizer_test

import (
	"go/doc"
	"go/parser"
	"go/token"
	"testing"
)

// go/doc makes a program of an example only if the example's own file declares or imports every name that it uses.
func TestEachExampleCanBeCopiedAsAProgram(t *testing.T) {
	examples := doc.Examples(must(parser.ParseFile(token.NewFileSet(), "example_test.go", nil, parser.ParseComments)))
	if len(examples) == 0 {
		t.Fatal("no examples")
	}
	for _, example := range examples {
		if example.Play == nil {
			t.Errorf("Example%s uses a helper of another file", example.Name)
		}
	}
}
