package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenon/tenon/host/internal/catalog"
	"github.com/tenon/tenon/host/internal/rbac"
)

func newPluginRBACCommand() *cobra.Command {
	var serviceAccount string
	cmd := &cobra.Command{
		Use:   "rbac FILE...",
		Short: "Print the least RBAC that plugins need",
		Long: `Print a ClusterRole for each plugin, with what its grants, parents and CRDs need
on the hosting cluster. Comments say what other targets need. What the host needs
whichever plugins it runs, such as its Leases, is in the Helm chart.

No cluster is asked: a kind that the plugin does not define gets its English
plural as its resource name.`,
		Example: `  tenon plugin rbac database.wasm

  # Let an installed Tenon run one more plugin
  tenon plugin rbac database.wasm --service-account tenon-system/tenon | kubectl apply -f -`,
		Args:              withUsage(cobra.MinimumNArgs(1)),
		ValidArgsFunction: cobra.FixedCompletions([]string{"wasm"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE: func(cmd *cobra.Command, files []string) error {
			var account types.NamespacedName
			account.Namespace, account.Name, _ = strings.Cut(serviceAccount, "/")
			if serviceAccount != "" && len(validation.IsDNS1123Label(account.Namespace))+len(validation.IsDNS1123Subdomain(account.Name)) > 0 {
				return fmt.Errorf("--service-account %q is not NAMESPACE/NAME, such as tenon-system/tenon", serviceAccount)
			}
			// Nothing is printed unless all is well, since the output goes to kubectl.
			var roles strings.Builder
			from := map[string]string{}
			for _, file := range files {
				revision, err := catalog.OpenFile(file, "")
				if err != nil {
					return err
				}
				if first, ok := from[revision.Name]; ok {
					return catalog.Duplicate(revision.Name, first, file)
				}
				from[revision.Name] = file
				roles.WriteString(rbac.YAML(&revision.Manifest, account))
			}
			_, err := io.WriteString(cmd.OutOrStdout(), roles.String())
			return err
		},
	}
	cmd.Flags().StringVar(&serviceAccount, "service-account", "", "also bind each role to the ServiceAccount `NAMESPACE/NAME`")
	_ = cmd.RegisterFlagCompletionFunc("service-account", cobra.NoFileCompletions)
	return cmd
}
