// Package cli is the tenon command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// Main runs the command line and returns its exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	root := newRootCommand()
	root.SetOut(os.Stdout)
	ran, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[exitError](err)
	if !ok {
		exit = exitError{1, err}
		if ran.Annotations[reservesExitOne] != "" {
			exit.code = 2
		}
	}
	if exit.cause != nil {
		fmt.Fprintln(os.Stderr, "tenon:", terminalSafe(exit.cause.Error()))
	}
	return exit.code
}

// reservesExitOne annotates a command for which 1 is a result, so that its errors exit with 2.
const reservesExitOne = "reservesExitOne"

// exitError ends the process with a code, and says why unless cause is nil.
type exitError struct {
	code  int
	cause error
}

func (e exitError) Error() string { return fmt.Sprintf("exit status %d: %v", e.code, e.cause) }

// withUsage shows the arguments that a command takes, where cobra would only count them.
func withUsage(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if check(cmd, args) != nil {
			return exitError{2, fmt.Errorf("usage: %s\nSee '%s --help'", cmd.UseLine(), cmd.CommandPath())}
		}
		return nil
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "tenon",
		Short: "Reconcile Kubernetes and kcp resources with WebAssembly plugins",
		Long: `Tenon is one host for many operators. A plugin computes the objects that a
resource needs, Rego policies say what may happen, and the host does the rest.`,
		Example: `  # See what the plugins make of some files, with no cluster
  tenon render -f request.yaml --config config.yaml

  # Reconcile the cluster of the current kubectl context
  tenon run --config config.yaml`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return exitError{2, fmt.Errorf("%w\nSee '%s --help'", err, cmd.CommandPath())}
	})
	root.AddCommand(
		newRunCommand(),
		newRenderCommand(),
		newPlanCommand(),
		newExplainCommand(),
		newReleaseCommand(),
		newPluginCommand(),
		newPolicyCommand(),
		newVersionCommand(),
	)
	return root
}
