package local

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/tenon/tenon/conformance/internal/kube"
)

// Tap records, and can disturb, the requests that pass through it.
type Tap struct {
	mu       sync.Mutex
	requests []*kube.Request
	strict   bool
	before   func(kube.Request) int
	after    func(kube.Request)
	hangs    func(kube.Request) bool
	hung     chan struct{}
}

// Hang stalls new requests and open watches, until Resume.
func (t *Tap) Hang() { t.hang(func(kube.Request) bool { return true }) }

// Delay holds back what the watches of a resource have to tell, until Resume.
func (t *Tap) Delay(resource string) {
	t.hang(func(r kube.Request) bool { return r.IsWatch() && r.Resource == resource })
}

func (t *Tap) hang(which func(kube.Request) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.hangs = which; t.hung == nil {
		t.hung = make(chan struct{})
	}
}

// Resume undoes Hang and Delay.
func (t *Tap) Resume() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.hung != nil {
		close(t.hung)
		t.hung = nil
	}
}

// Strict makes the server refuse writes that have unknown or duplicate fields.
func (t *Tap) Strict(on bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.strict = on
}

// Before sets a hook, or nil, that sees each request before the server does. It
// returns 0 to pass the request on, or a status code to fail it with. Hooks run concurrently.
func (t *Tap) Before(hook func(kube.Request) int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.before = hook
}

// After sets a hook, or nil, that runs once the server has answered and before the client knows.
func (t *Tap) After(hook func(kube.Request)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.after = hook
}

// Requests lists what arrived since the last Reset, in order.
func (t *Tap) Requests() []kube.Request {
	t.mu.Lock()
	defer t.mu.Unlock()
	requests := make([]kube.Request, len(t.requests))
	for i, r := range t.requests {
		requests[i] = *r
	}
	return requests
}

// Writes lists the Requests that are writes.
func (t *Tap) Writes() []kube.Request {
	return slices.DeleteFunc(t.Requests(), func(r kube.Request) bool { return !r.IsWrite() })
}

// Reset forgets the requests so far.
func (t *Tap) Reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.requests = nil
}

// Pass sends a request through the tap to next.
func (t *Tap) Pass(w http.ResponseWriter, r *http.Request, next http.HandlerFunc) {
	record := kube.ParseRequest(r)
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	record.Body, r.Body = body, io.NopCloser(bytes.NewReader(body))
	t.mu.Lock()
	t.requests = append(t.requests, &record)
	strict, before := t.strict, t.before
	tapped := tappedWriter{w, t, r, &record, t.after}
	t.mu.Unlock()

	if !t.stall(r) {
		return
	}
	if before != nil {
		if status := before(record); status != 0 {
			tapped.after = nil
			http.Error(tapped, "failed by the test's hook", status)
			return
		}
	}
	if strict && r.Method != http.MethodGet && r.Method != http.MethodDelete {
		query := r.URL.Query()
		query.Set("fieldValidation", "Strict")
		r.URL.RawQuery = query.Encode()
	}
	next(tapped, r)
}

// stall waits while the tap hangs, and reports whether the client is still there.
func (t *Tap) stall(r *http.Request) bool {
	t.mu.Lock()
	hung, hangs := t.hung, t.hangs
	t.mu.Unlock()
	if hung == nil || !hangs(kube.ParseRequest(r)) {
		return true
	}
	select {
	case <-hung:
		return true
	case <-r.Context().Done():
		return false
	}
}

type tappedWriter struct {
	http.ResponseWriter
	tap     *Tap
	request *http.Request
	record  *kube.Request
	after   func(kube.Request)
}

func (w tappedWriter) WriteHeader(status int) {
	w.tap.mu.Lock()
	w.record.Status = status
	w.tap.mu.Unlock()
	if w.after != nil {
		w.after(*w.record)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w tappedWriter) Write(data []byte) (int, error) {
	w.tap.stall(w.request)
	return w.ResponseWriter.Write(data)
}

// Unwrap lets http.ResponseController flush a watch.
func (w tappedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
