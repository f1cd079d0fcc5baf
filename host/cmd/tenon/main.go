// Tenon reconciles Kubernetes and kcp resources with WebAssembly plugins.
package main

import (
	"os"

	"github.com/tenon/tenon/host/internal/cli"
)

func main() { os.Exit(cli.Main()) }
