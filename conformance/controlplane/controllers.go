package main

import (
	"context"
	"flag"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/controller-manager/pkg/informerfactory"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller/clusterroleaggregation"
	"k8s.io/kubernetes/pkg/controller/garbagecollector"
	"k8s.io/kubernetes/pkg/controller/namespace"
	accounts "k8s.io/kubernetes/pkg/controller/serviceaccount"
	"k8s.io/kubernetes/pkg/serviceaccount"
)

// runControllers runs Kubernetes' own garbage collector, namespace,
// ServiceAccount, token and role aggregation controllers until interrupted.
func runControllers(args []string) error {
	flags := flag.NewFlagSet("controllers", flag.ExitOnError)
	kubeconfig := flags.String("kubeconfig", "", "the cluster to control")
	keyFile := flags.String("service-account-private-key-file", "", "signs token Secrets")
	caFile := flags.String("root-ca-file", "", "the ca.crt of token Secrets")
	tokenDelay := flags.Duration("token-delay", 0, "how late token Secrets are filled")
	if err := flags.Parse(args); err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	meta, err := metadata.NewForConfig(config)
	if err != nil {
		return err
	}
	key, err := keyutil.PrivateKeyFromFile(*keyFile)
	if err != nil {
		return err
	}
	signer, err := serviceaccount.JWTTokenGenerator(serviceaccount.LegacyIssuer, key)
	if err != nil {
		return err
	}
	ca, err := os.ReadFile(*caFile)
	if err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	log := klog.FromContext(ctx)
	typed := informers.NewSharedInformerFactory(client, 0)
	all := informerfactory.NewInformerFactory(typed, metadatainformer.NewSharedInformerFactory(meta, 0))
	core := typed.Core().V1()
	started := make(chan struct{})

	slow := rest.CopyConfig(config)
	slow.Wrap(func(next http.RoundTripper) http.RoundTripper { return delayed{next, *tokenDelay} })
	slowClient, err := kubernetes.NewForConfig(slow)
	if err != nil {
		return err
	}
	tokens, err := accounts.NewTokensController(log, core.ServiceAccounts(), core.Secrets(), slowClient,
		accounts.TokensControllerOptions{TokenGenerator: signer, RootCA: ca})
	if err != nil {
		return err
	}
	defaults, err := accounts.NewServiceAccountsController(log, core.ServiceAccounts(), core.Namespaces(), client,
		accounts.DefaultServiceAccountsControllerOptions())
	if err != nil {
		return err
	}
	namespaces := namespace.NewNamespaceController(ctx, client, meta,
		client.Discovery().ServerPreferredNamespacedResources, core.Namespaces(), time.Minute, corev1.FinalizerKubernetes)
	roles := clusterroleaggregation.NewClusterRoleAggregation(typed.Rbac().V1().ClusterRoles(), client.RbacV1())

	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery()))
	collector, err := garbagecollector.NewGarbageCollector(ctx, client, meta, mapper,
		garbagecollector.DefaultIgnoredResources(), all, started)
	if err != nil {
		return err
	}
	go collector.Run(ctx, 4, 30*time.Second)
	go collector.Sync(ctx, client.Discovery(), 3*time.Second)
	go tokens.Run(ctx, 2)
	go defaults.Run(ctx, 1)
	go namespaces.Run(ctx, 8)
	go roles.Run(ctx, 1)
	all.Start(ctx.Done())
	close(started)
	<-ctx.Done()
	return nil
}

// delayed holds back each update.
type delayed struct {
	next  http.RoundTripper
	delay time.Duration
}

func (d delayed) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodPut {
		time.Sleep(d.delay)
	}
	return d.next.RoundTrip(r)
}
