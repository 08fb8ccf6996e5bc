// Build builds the named stock CSI programs ahead of the tests that run them.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/tandem/tandem/test/internal/stock"
)

func main() {
	for _, name := range os.Args[1:] {
		if _, err := stock.Program(context.Background(), name); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
}
