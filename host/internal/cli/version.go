package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/tenon/tenon/host/internal/catalog"
	"github.com/tenon/tenon/sdk/abi"
)

// stampedVersion is set by "make install" and "make dist".
var stampedVersion string

// version falls back on the module's, which "go install" records.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && stampedVersion == "" {
		return info.Main.Version
	}
	return stampedVersion
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "version",
		Short:             "Print the version, and where the installed plugins are",
		Example:           "  tenon version",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "tenon %s (%s %s/%s, plugin ABI %d)\nplugins: %s\n",
				version(), runtime.Version(), runtime.GOOS, runtime.GOARCH, abi.Version, cmp.Or(catalog.InstalledDir(), errNoPlugins.Error()))
			return err
		},
	}
}
