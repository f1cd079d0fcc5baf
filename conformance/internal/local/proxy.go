package local

import (
	"crypto/rand"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/tenon/tenon/conformance/internal/kube"
)

// Proxy records, and can disturb, the requests to a cluster.
type Proxy struct {
	// Client goes through the proxy and acts as the client given to StartProxy.
	// Any other bearer token is passed on as it is.
	*kube.Client
	Tap

	address           string
	ca                *CA
	upstream          *url.URL
	asUser, anonymous http.RoundTripper

	mu     sync.Mutex
	server *http.Server
}

// StartProxy listens in front of upstream's server.
func StartProxy(upstream *kube.Client) (*Proxy, error) {
	p := &Proxy{ca: NewCA("proxy")}
	var err error
	if p.address, err = FreeAddress(); err != nil {
		return nil, err
	}
	if p.upstream, err = url.Parse(upstream.Config.Host); err != nil {
		return nil, err
	}
	if p.asUser, err = rest.TransportFor(upstream.Config); err != nil {
		return nil, err
	}
	anonymous := rest.AnonymousClientConfig(upstream.Config)
	anonymous.WrapTransport = upstream.Config.WrapTransport
	if p.anonymous, err = rest.TransportFor(anonymous); err != nil {
		return nil, err
	}
	p.Client, err = kube.NewClient(&rest.Config{
		Host: "https://" + p.address + p.upstream.Path, BearerToken: rand.Text(),
		TLSClientConfig: rest.TLSClientConfig{CAData: p.ca.Cert},
	})
	if err != nil {
		return nil, err
	}
	return p, p.Restore()
}

// Serve answers HTTP/2 on address, with a certificate from ca, until the server is closed.
func Serve(address string, ca *CA, handler http.Handler) (*http.Server, error) {
	listener, err := listen(address)
	if err != nil {
		return nil, err
	}
	server := &http.Server{
		Handler: handler, TLSConfig: ca.ServerTLS(), ErrorLog: log.New(io.Discard, "", 0),
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 1000},
	}
	go func() { _ = server.ServeTLS(listener, "", "") }()
	return server, nil
}

// Refuse drops every connection and stops listening, until Restore.
func (p *Proxy) Refuse() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.server != nil {
		_ = p.server.Close()
		p.server = nil
	}
}

// Restore undoes Refuse and Hang.
func (p *Proxy) Restore() (err error) {
	p.Resume()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.server == nil {
		p.server, err = Serve(p.address, p.ca, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			p.Pass(w, r, p.forward)
		}))
	}
	return err
}

func (p *Proxy) forward(w http.ResponseWriter, r *http.Request) {
	transport := p.anonymous
	if r.Header.Get("Authorization") == "Bearer "+p.Config.BearerToken {
		r.Header.Del("Authorization")
		transport = p.asUser
	}
	(&httputil.ReverseProxy{
		Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Host = p.upstream.Scheme, p.upstream.Host, ""
		},
	}).ServeHTTP(w, r)
}
