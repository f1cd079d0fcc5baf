package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tenon/tenon/host/internal/scaffold"
)

func newPluginNewCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "new NAME",
		Short: "Start a plugin in a new folder",
		Long: `Make the folder NAME with a working plugin, its CUE, a README and a test case.
The plugin's kind is NAME in CamelCase. The folder has its own copy of the SDK,
so it builds with only Go and no network.`,
		Example: `  tenon plugin new web-app
  tenon plugin test web-app`,
		Args:              withUsage(cobra.ExactArgs(1)),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := scaffold.Write(args[0]); err != nil {
				return err
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), `wrote the folder %[1]s. Next:
  cd %[1]s
  tenon plugin test .
  tenon plugin build .
  tenon render --plugins . -f example.yaml
`, args[0])
			return err
		},
	}
}
