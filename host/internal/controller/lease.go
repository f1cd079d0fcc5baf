package controller

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// Lease says whether this host may write for one plugin. Without leader election it always may.
type Lease struct {
	mu sync.Mutex
	// term ends with the leadership, and is nil for a standby.
	term context.Context
	// until is when another host may take over, by this host's clock.
	until     time.Time
	observers map[*func()]bool
}

var (
	errLeaseLost = errors.New("this host has lost its Lease")

	identity = sync.OnceValue(func() string {
		hostname, _ := os.Hostname() // the suffix alone is unique
		return hostname + "_" + strings.ToLower(rand.Text()[:8])
	})
)

// Lease returns the Lease for a plugin, or for other work that one host should do, and campaigns for it.
func (h *Host) Lease(work string) *Lease {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lease(work)
}

func (h *Host) lease(work string) *Lease {
	l := h.leases[work]
	if l != nil {
		return l
	}
	l = &Lease{observers: map[*func()]bool{}}
	if h.leases[work] = l; h.LeaseDuration == 0 {
		l.term = h.ctx
	} else if !h.stopping {
		h.electors.Go(func() { h.campaign(l, strings.TrimSuffix(h.Name+"-"+work+"."+h.Shard, ".")) })
	}
	return l
}

func (h *Host) campaign(l *Lease, name string) {
	settings := rest.CopyConfig(h.hosting)
	settings.Timeout, settings.QPS, settings.ContentType = h.LeaseDuration/3, -1, "application/json"
	lock := &fencedLock{lease: l, duration: h.LeaseDuration * 2 / 3, Interface: &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: h.Namespace, Name: name}, LockConfig: resourcelock.ResourceLockConfig{Identity: identity()},
		Client: coordination.NewForConfigOrDie(settings), // New has made a client from the same settings
	}}
	for h.ctx.Err() == nil {
		leaderelection.RunOrDie(h.ctx, leaderelection.LeaderElectionConfig{
			Lock: lock, Name: name, ReleaseOnCancel: true,
			LeaseDuration: h.LeaseDuration, RenewDeadline: lock.duration, RetryPeriod: h.LeaseDuration / 6,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(term context.Context) {
					h.Log.Info("leading", "lease", name)
					l.begin(term)
				},
				OnStoppedLeading: func() {
					if l.begin(nil); h.ctx.Err() == nil { //nolint:staticcheck // no term
						h.Log.Warn("lost the lease, and is standing by", "lease", name)
					}
				},
			},
		})
	}
}

// fencedLock notes how long each renewal is good for. The elector alone would
// let a host that was frozen write on until its next renewal had timed out.
type fencedLock struct {
	resourcelock.Interface
	lease    *Lease
	duration time.Duration
}

func (f *fencedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return f.renew(ctx, record, f.Interface.Create)
}

func (f *fencedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return f.renew(ctx, record, f.Interface.Update)
}

func (f *fencedLock) renew(ctx context.Context, record resourcelock.LeaderElectionRecord, write func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	until := time.Now().Add(f.duration)
	extend := func(until time.Time) {
		f.lease.mu.Lock()
		defer f.lease.mu.Unlock()
		f.lease.until = until
	}
	if record.HolderIdentity == "" {
		extend(time.Now())
		return write(ctx, record)
	}
	err := write(ctx, record)
	if err == nil {
		extend(until)
	}
	return err
}

func (l *Lease) begin(term context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.term = term
	for observer := range l.observers {
		go (*observer)()
	}
}

// Context returns a context that ends with the leadership, if this host has it.
func (l *Lease) Context() (term context.Context, held bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.term, l.term != nil && l.term.Err() == nil
}

// Held reports whether this host leads.
func (l *Lease) Held() bool {
	_, held := l.Context()
	return held
}

// Check returns an error unless this host may write at this moment.
func (l *Lease) Check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.term == nil || l.term.Err() != nil || !l.until.IsZero() && time.Now().After(l.until) {
		return errLeaseLost
	}
	return nil
}

// OnChange calls observer when leadership is won or lost, until ctx ends.
func (l *Lease) OnChange(ctx context.Context, observer func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.observers[&observer] = true
	context.AfterFunc(ctx, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.observers, &observer)
	})
}
