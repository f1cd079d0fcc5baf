package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// cluster is kubectl's flags for choosing a cluster and a namespace.
type cluster struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
}

func (c *cluster) register(cmd *cobra.Command, namespaceUsage string) {
	flags := cmd.Flags()
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "kubeconfig `file` (default: $KUBECONFIG, ~/.kube/config, or the Pod's ServiceAccount)")
	flags.StringVar(&c.overrides.CurrentContext, "context", "", "`name` of the kubeconfig context to use")
	flags.StringVarP(&c.overrides.Context.Namespace, "namespace", "n", "", namespaceUsage)
}

// connect returns the cluster's settings, and the namespace of the flag or the context.
func (c *cluster) connect() (settings *rest.Config, namespace string, err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	loaded := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &c.overrides)
	if settings, err = loaded.ClientConfig(); clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster is configured: pass --kubeconfig FILE, or set KUBECONFIG")
	} else if err != nil {
		return nil, "", err
	}
	namespace, _, err = loaded.Namespace()
	return settings, namespace, err
}
