package target

import (
	"slices"
	"sync"
	"time"

	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// Subscriber is woken when something that its last Session read has changed.
// It has one Session at a time.
type Subscriber struct {
	wake func()
	// dependencies is true for those of the current session, whose lock guards it.
	dependencies map[dependency]bool

	mu        sync.Mutex
	inSession bool
	changes   []change
}

// dependency is an object, a list or, with only a kind, whether that can be read.
type dependency struct {
	kind   *kind
	at     key
	list   bool
	filter *object.Filter
}

// change is a new version of an object, which is 0 for its removal. The zero
// change is one of a kind's state.
type change struct {
	kind    *kind
	at      key
	version uint64
}

// NewSubscriber returns a Subscriber. wake must not block or use the World.
func NewSubscriber(wake func()) *Subscriber {
	return &Subscriber{wake: wake, dependencies: map[dependency]bool{}}
}

func (s *Subscriber) changed(what change) {
	s.mu.Lock()
	held := s.inSession
	if held {
		s.changes = append(s.changes, what)
	}
	s.mu.Unlock()
	if !held {
		s.wake()
	}
}

// Close ends all subscriptions. No Session may be open.
func (s *Subscriber) Close() {
	for d := range s.dependencies {
		s.drop(d)
	}
}

func (s *Subscriber) drop(d dependency) {
	delete(s.dependencies, d)
	k := d.kind
	k.mu.Lock()
	defer k.mu.Unlock()
	if d.list {
		delete(k.lists, listing{s, d.at, d.filter})
	} else if k.byName[d.at] = slices.DeleteFunc(k.byName[d.at], func(other *Subscriber) bool { return other == s }); len(k.byName[d.at]) == 0 {
		delete(k.byName, d.at)
	}
}

// Options shape a Session.
type Options struct {
	// Identity is the user to act as on the hosting cluster, if not the host's own.
	Identity string
	// Since is when the cause of the pass was known, and by default when the Session
	// begins. A list that the server gave after that may confirm what the pass read.
	Since time.Time
	// Waiting, if set, is called before each wait for another cluster.
	Waiting func()
	// Writing, if set, is called with the verb before each write, and may stop it.
	Writing func(verb string) error
}

// Session is the World as one pass sees it: an engine.Reader and an engine.Writer.
type Session struct {
	Options
	world       *World
	subscriber  *Subscriber
	connections map[string]Connection
	// direct, if set, serves Get.
	direct *Direct

	mu       sync.Mutex
	places   map[abi.Target]place
	clusters []*cluster
	kinds    map[heldKind]*kind
	written  map[change]bool
	// confirmed counts the objects of each kind that were confirmed.
	confirmed map[*kind]int
}

type heldKind struct {
	cluster *cluster
	kindKey
}

// Begin starts a Session, which End must follow. A nil subscriber is never woken.
func (w *World) Begin(subscriber *Subscriber, options Options) *Session {
	if subscriber == nil {
		subscriber = NewSubscriber(nil)
	}
	if options.Since.IsZero() {
		options.Since = time.Now()
	}
	subscriber.mu.Lock()
	subscriber.inSession = true
	subscriber.mu.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	return &Session{
		Options: options, world: w, subscriber: subscriber, connections: w.connections,
		places: map[abi.Target]place{}, kinds: map[heldKind]*kind{}, written: map[change]bool{},
	}
}

// KeepSubscriptions makes End keep those of the last Session too.
func (s *Session) KeepSubscriptions() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for d := range s.subscriber.dependencies {
		s.subscriber.dependencies[d] = true
	}
}

// End keeps the subscriptions of this Session only. It wakes the subscriber if
// anything changed meanwhile, other than by the Session's own writes.
func (s *Session) End() {
	subscriber := s.subscriber
	for d, current := range subscriber.dependencies {
		if subscriber.dependencies[d] = false; !current || subscriber.wake == nil {
			subscriber.drop(d)
		}
	}
	for _, k := range s.kinds {
		k.release()
	}
	s.world.mu.Lock()
	for _, c := range s.clusters {
		c.use.sessions--
	}
	s.world.mu.Unlock()

	subscriber.mu.Lock()
	missed := slices.ContainsFunc(subscriber.changes, func(what change) bool { return !s.written[what] })
	subscriber.inSession, subscriber.changes = false, nil
	subscriber.mu.Unlock()
	if missed && subscriber.wake != nil {
		subscriber.wake()
	}
}

// subscribe adds a dependency. The caller holds its kind's lock, so that no change falls between it and the read.
func (s *Session) subscribe(d dependency) {
	s.mu.Lock()
	defer s.mu.Unlock()
	subscriber := s.subscriber
	_, known := subscriber.dependencies[d]
	switch subscriber.dependencies[d] = true; {
	case known:
	case d.list:
		d.kind.lists[listing{subscriber, d.at, d.filter}] = struct{}{}
	default:
		d.kind.byName[d.at] = append(d.kind.byName[d.at], subscriber)
	}
}

func (s *Session) watch(c *cluster, id kindKey) *kind {
	s.mu.Lock()
	k := s.kinds[heldKind{c, id}]
	s.mu.Unlock()
	if k != nil {
		return k
	}
	k = c.watch(id)
	s.mu.Lock()
	_, raced := s.kinds[heldKind{c, id}]
	s.kinds[heldKind{c, id}] = k
	s.mu.Unlock()
	if raced {
		k.release()
	}
	return k
}

func (s *Session) waitingFor(c *cluster) {
	if s.Waiting != nil && c.credentials.remote() {
		s.Waiting()
	}
}
