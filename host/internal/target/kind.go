package target

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/kcp-dev/logicalcluster/v3"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
)

// largeBody is the size from which an object that nothing uses is cached as a stub.
const largeBody = 4 << 10

// kind is the cache of one kind on one connection, with those who depend on it.
type kind struct {
	kindKey
	cluster *cluster
	stop    context.CancelFunc
	use     usage
	kicked  chan struct{}

	mu sync.Mutex
	// attempt is open while readers should wait for the outcome of a list.
	attempt  chan struct{}
	err      error
	resource resource
	version  uint64
	objects  map[key]entry
	// ahead holds the versions, and gone the UIDs of deleted objects, that are
	// in the cache and have yet to come from the watch.
	ahead map[key][]uint64
	gone  map[key]string
	// relist ends the watch, so that the kind is listed again.
	relist context.CancelFunc
	// censuses holds those that are under way or recent, by scope.
	censuses map[key]*census

	byName    map[key][]*Subscriber
	lists     map[listing]struct{}
	listeners map[*Follower]func(key)
	// hint says that a change here may have brought new kinds.
	hint bool
}

// key names an object. logical is its workspace, behind an APIExport's endpoint.
type key struct{ logical, namespace, name string }

// entry is a cached object. A stub has only what a filter needs of the metadata.
type entry struct {
	*object.Object
	stub bool
}

type listing struct {
	subscriber *Subscriber
	scope      key
	filter     *object.Filter
}

func (scope key) holds(at key) bool {
	return scope.logical == at.logical && (scope.namespace == "" || scope.namespace == at.namespace)
}

func (e entry) passes(filter *object.Filter) bool {
	if e.Object == nil || e.stub {
		return e.Object != nil && filter.MatchesMeta(e.Object)
	}
	return filter.Matches(e.Object)
}

func newKind(c *cluster, id kindKey) *kind {
	k := &kind{
		kindKey: id, cluster: c, kicked: make(chan struct{}, 1), attempt: make(chan struct{}),
		objects: map[key]entry{}, ahead: map[key][]uint64{}, gone: map[key]string{}, relist: func() {}, censuses: map[key]*census{},
		byName: map[key][]*Subscriber{}, lists: map[listing]struct{}{}, listeners: map[*Follower]func(key){},
	}
	var ctx context.Context
	ctx, k.stop = context.WithCancel(c.ctx)
	go k.run(ctx)
	return k
}

// metadataOnly kinds are watched without their bodies, which are fetched on demand.
func (k kindKey) metadataOnly() bool { return object.IsSecret(k.apiVersion, k.name) || k == crdKind }

func (k *kind) keyOf(o *object.Object) key {
	if k.cluster.endpoint == "" {
		return key{"", o.Namespace, o.Name}
	}
	return key{o.Annotations[logicalcluster.AnnotationKey], o.Namespace, o.Name}
}

// watched returns the entry for an object from a list or a watch. The caller holds the lock.
func (k *kind) watched(at key, o *object.Object) entry {
	o.APIVersion, o.Kind = k.apiVersion, k.name
	used := len(k.listeners)+len(k.lists)+len(k.byName[at]) > 0 || o.Annotations[inventory.OwnerKey] != ""
	if !k.metadataOnly() && (used || len(o.Body) < largeBody) {
		return entry{o.Trim(), false}
	}
	return entry{stubOf(o), true}
}

// stubOf cuts down an object that is not yet shared. It keeps the marks by which parents find their claims.
func stubOf(o *object.Object) *object.Object {
	var marks map[string]string
	for key, value := range o.Annotations {
		if strings.HasPrefix(key, inventory.SharePrefix) {
			if marks == nil {
				marks = map[string]string{}
			}
			marks[key] = value
		}
	}
	o.Annotations, o.ManagedFields, o.OwnerReferences, o.Body = marks, nil, nil, nil
	return o
}

// observe takes an event from the watch.
func (k *kind) observe(o *object.Object, deleted bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	at, version := k.keyOf(o), o.Version()
	k.version = version
	if old := k.objects[at]; o.Orphans() && old.Object != nil && old.UID == o.UID && !old.Orphaned {
		// The cache may be ahead of this event, and the signal already gone from it.
		old.Object = new(*old.Object)
		old.Orphaned = true
		k.objects[at] = old
	}
	known := slices.Contains(k.ahead[at], version) && !deleted
	if k.ahead[at] = slices.DeleteFunc(k.ahead[at], func(v uint64) bool { return v <= version }); len(k.ahead[at]) == 0 {
		delete(k.ahead, at)
	}
	switch old := k.objects[at]; {
	case k.gone[at] == o.UID && o.UID != "":
		if deleted {
			delete(k.gone, at)
		}
	case known:
	case len(k.ahead[at]) > 0:
		// Our own later write is cached, and has hidden this change from its writer.
		k.notify(at, k.watched(at, o), old, version)
	case deleted:
		k.store(at, entry{})
	default:
		k.store(at, k.watched(at, o))
	}
}

// learn takes an object from an answer, so that the next pass sees it even if
// the watch lags. It leaves to the watch that someone else has deleted a
// parent, since only the watch shows whether that was to orphan its objects.
func (k *kind) learn(at key, o *object.Object, deletedByUs bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch old, version := k.objects[at], o.Version(); {
	case old.stub && old.ResourceVersion == o.ResourceVersion:
		o.Orphaned = old.Orphaned
		k.objects[at] = entry{o, false}
	case version <= k.version, old.Object != nil && version <= old.Version(), k.gone[at] == o.UID:
	case o.Deleting() && !deletedByUs && (old.Object == nil || old.UID != o.UID || !old.Deleting()) && inventory.HasAny(o):
	default:
		k.ahead[at] = append(k.ahead[at], version)
		k.store(at, entry{o, false})
	}
}

// forget takes note that the object with that UID is gone.
func (k *kind) forget(at key, uid string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if old := k.objects[at]; old.Object != nil && old.UID == uid {
		k.gone[at] = uid
		k.store(at, entry{})
	}
}

func (k *kind) store(at key, next entry) {
	old := k.objects[at]
	if next.Object == nil {
		delete(k.objects, at)
		k.notify(at, old, next, 0)
		return
	}
	next.Orphaned = old.Object != nil && old.UID == next.UID && old.Orphans()
	k.objects[at] = next
	k.notify(at, old, next, next.Version())
}

// notify tells subscribers before listeners: a listener relies on a known parent having been woken.
func (k *kind) notify(at key, old, next entry, version uint64) {
	what := change{k, at, version}
	for _, subscriber := range k.byName[at] {
		subscriber.changed(what)
	}
	for l := range k.lists {
		if l.scope.holds(at) && (old.passes(l.filter) || next.passes(l.filter)) {
			l.subscriber.changed(what)
		}
	}
	for _, listener := range k.listeners {
		listener(at)
	}
	if k.hint {
		go k.cluster.kick()
	}
}

// replace takes the result of a list, which began after beginList.
func (k *kind) replace(listed map[key]entry, version uint64, r resource) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.version, k.resource = version, r
	for at, versions := range k.ahead {
		if slices.Max(versions) <= version {
			delete(k.ahead, at)
		}
	}
	for at, uid := range k.gone {
		if e := listed[at]; e.Object != nil && e.UID == uid {
			delete(listed, at)
		} else {
			delete(k.gone, at)
		}
	}
	for at := range k.objects {
		if _, kept := listed[at]; !kept && k.ahead[at] == nil {
			k.store(at, entry{})
		}
	}
	for at, next := range listed {
		if k.ahead[at] == nil && !object.Same(k.objects[at].Object, next.Object) {
			k.store(at, next)
		}
	}
	k.settle(nil)
}

// beginList forgets what was learned: a fresh list has it, and may come from a restored server.
func (k *kind) beginList() {
	k.mu.Lock()
	defer k.mu.Unlock()
	clear(k.ahead)
	clear(k.gone)
}

// settle ends an attempt, and wakes all who depend on the kind if its state has
// changed. The caller holds the lock.
func (k *kind) settle(err error) {
	if k.attempt != nil {
		close(k.attempt)
		k.attempt = nil
	}
	before := k.err
	if k.err = err; (before == nil) == (err == nil) && (err == nil || err.Error() == before.Error()) {
		return
	}
	for _, subscribers := range k.byName {
		for _, subscriber := range subscribers {
			subscriber.changed(change{})
		}
	}
	for l := range k.lists {
		l.subscriber.changed(change{})
	}
}

func (k *kind) dependents() (needed, hint bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.byName)+len(k.lists)+len(k.listeners) > 0, k.hint
}
