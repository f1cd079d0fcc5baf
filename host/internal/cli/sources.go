package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/tenon/tenon/host/internal/catalog"
	"github.com/tenon/tenon/host/internal/policy"
)

// sources are the flags that say where plugins, policies and configuration come from.
type sources struct{ plugins, policies, config string }

func (s *sources) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&s.plugins, "plugins", "", "`folder` of .wasm plugins (default: those installed with tenon)")
	flags.StringVar(&s.policies, "policies", "", "`folder` of Rego and data to add to the built-in policies")
	flags.StringVar(&s.config, "config", "", "YAML `file` with a key for each plugin")
	// The flags exist, so these cannot fail.
	_ = cmd.MarkFlagDirname("plugins")
	_ = cmd.MarkFlagDirname("policies")
	_ = cmd.MarkFlagFilename("config", "yaml", "yml", "json")
}

var errNoPlugins = errors.New(`no plugins are installed with this binary. Pass --plugins DIR, or get the shipped ones:
  git clone https://github.com/tenon/tenon && make -C tenon install PREFIX=~/.local
"tenon plugin new NAME" starts one of your own`)

// pluginDir returns the folder of plugins.
func (s *sources) pluginDir() (string, error) {
	if s.plugins != "" {
		return s.plugins, nil
	}
	if dir := catalog.InstalledDir(); dir != "" {
		return dir, nil
	}
	return "", errNoPlugins
}

// compilePolicies returns the built-in policies with those in the folder.
func (s *sources) compilePolicies() (*policy.Set, error) {
	if s.policies == "" {
		return policy.Compile(nil)
	}
	files, err := policy.ReadDir(s.policies)
	if err != nil {
		return nil, err
	}
	return policy.Compile(files)
}
