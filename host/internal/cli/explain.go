package cli

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/tenon/tenon/host/internal/explain"
	"github.com/tenon/tenon/host/internal/lookup"
)

func newExplainCommand() *cobra.Command {
	var f parentFlags
	var search bool
	format := choice{"tree", []string{"tree", "json", "mermaid"}}
	cmd := &cobra.Command{
		Use:   "explain KIND/NAME",
		Short: "Show a parent's objects, and what blocks it",
		Long: `Draw a parent's objects as a tree across targets, each with its readiness. Name
the plugin with its digest, and the one thing that blocks the parent with the
remedy. This needs only access to the cluster, and writes nothing.

KIND is what kubectl takes. The exit code is 0 however the parent stands.`,
		Example: `  tenon explain database/billing -n team-a

  # Only the remedy
  tenon explain database/billing -o json | jq -r '.blocker.remedy // empty'

  # A diagram to paste into an issue
  tenon explain databases.example.com/billing -o mermaid`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return exitError{2, errors.New("name the parent: tenon explain KIND/NAME")}
			}
			ctx := cmd.Context()
			finder, namespace, err := f.finder(ctx, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			defer finder.End()
			parent, err := finder.Find(ctx, kindAndName(args), namespace)
			if err != nil {
				return err
			}
			var strays map[string][]lookup.Stray
			if search {
				if strays, err = finder.Strays(ctx, []lookup.Parent{parent}); err != nil {
					warning(cmd.ErrOrStderr(), err.Error())
				}
			}
			e := explain.Explain(ctx, finder, parent, strays[parent.UID])
			if err := ctx.Err(); err != nil {
				return err
			}
			formats := map[string]func() string{"tree": e.Tree, "json": e.JSON, "mermaid": e.Mermaid}
			_, err = io.WriteString(cmd.OutOrStdout(), terminalSafe(formats[format.value]()))
			return err
		},
	}
	f.register(cmd, "`namespace` of the parent (default: the context's)")
	f.registerHomes(cmd)
	cmd.Flags().BoolVar(&search, "strays", true, "also list every kind, to find objects that have dropped off the parent's inventory")
	format.register(cmd, "output", "o", "print a tree, JSON or a Mermaid flowchart")
	return cmd
}
