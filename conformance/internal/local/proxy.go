package local

import (
	"bytes"
	"crypto/rand"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/tenon/tenon/conformance/internal/kube"
)

// Proxy records, and can disturb, the requests to a cluster.
type Proxy struct {
	// Client goes through the proxy and acts as the client given to StartProxy.
	// Any other bearer token is passed on as it is.
	*kube.Client

	address           string
	ca                *CA
	upstream          *url.URL
	asUser, anonymous http.RoundTripper

	mu       sync.Mutex
	server   *http.Server
	requests []*kube.Request
	strict   bool
	before   func(kube.Request) int
	after    func(kube.Request)
	hung     chan struct{}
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
	if p.anonymous, err = rest.TransportFor(rest.AnonymousClientConfig(upstream.Config)); err != nil {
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
	listener, err := net.Listen("tcp", address)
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

// Hang stalls new requests and open watches, until Restore.
func (p *Proxy) Hang() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hung == nil {
		p.hung = make(chan struct{})
	}
}

// Restore undoes Refuse and Hang.
func (p *Proxy) Restore() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hung != nil {
		close(p.hung)
		p.hung = nil
	}
	if p.server == nil {
		p.server, err = Serve(p.address, p.ca, http.HandlerFunc(p.serve))
	}
	return err
}

// Strict makes the server refuse writes that have unknown or duplicate fields.
func (p *Proxy) Strict(on bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.strict = on
}

// Before sets a hook, or nil, that sees each request before the server does. It
// returns 0 to pass the request on, or a status code to fail it with. Hooks run concurrently.
func (p *Proxy) Before(hook func(kube.Request) int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.before = hook
}

// After sets a hook, or nil, that runs once the server has answered and before the client knows.
func (p *Proxy) After(hook func(kube.Request)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.after = hook
}

// Requests lists what arrived since the last Reset, in order.
func (p *Proxy) Requests() []kube.Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	requests := make([]kube.Request, len(p.requests))
	for i, r := range p.requests {
		requests[i] = *r
	}
	return requests
}

// Writes lists the Requests that are writes.
func (p *Proxy) Writes() []kube.Request {
	return slices.DeleteFunc(p.Requests(), func(r kube.Request) bool { return !r.IsWrite() })
}

// Reset forgets the requests so far.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = nil
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	record := kube.ParseRequest(r)
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	record.Body, r.Body = body, io.NopCloser(bytes.NewReader(body))
	p.mu.Lock()
	p.requests = append(p.requests, &record)
	strict, before, after := p.strict, p.before, p.after
	p.mu.Unlock()
	answered := func(status int) {
		p.mu.Lock()
		defer p.mu.Unlock()
		record.Status = status
	}

	p.stall(r)
	if before != nil {
		if status := before(record); status != 0 {
			answered(status)
			http.Error(w, "failed by the test's proxy", status)
			return
		}
	}
	transport := p.anonymous
	if r.Header.Get("Authorization") == "Bearer "+p.Config.BearerToken {
		r.Header.Del("Authorization")
		transport = p.asUser
	}
	(&httputil.ReverseProxy{
		Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Host = p.upstream.Scheme, p.upstream.Host, ""
			if strict && record.Method != http.MethodGet && record.Method != http.MethodDelete {
				query := r.Out.URL.Query()
				query.Set("fieldValidation", "Strict")
				r.Out.URL.RawQuery = query.Encode()
			}
		},
		ModifyResponse: func(response *http.Response) error {
			answered(response.StatusCode)
			if after != nil {
				after(record)
			}
			response.Body = stalling{response.Body, func() { p.stall(r) }}
			return nil
		},
	}).ServeHTTP(w, r)
}

// stall waits while the proxy hangs.
func (p *Proxy) stall(r *http.Request) {
	p.mu.Lock()
	hung := p.hung
	p.mu.Unlock()
	if hung != nil {
		select {
		case <-hung:
		case <-r.Context().Done():
		}
	}
}

type stalling struct {
	io.ReadCloser
	stall func()
}

func (s stalling) Read(buffer []byte) (int, error) {
	defer s.stall()
	return s.ReadCloser.Read(buffer)
}
