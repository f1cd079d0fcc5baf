package simulation_test

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tenon/tenon/host/internal/object"
)

// put creates or merge-patches an object.
func (s *simulation) put(kind, name, metadata, body string) {
	document := fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,%s"metadata":{%s,"namespace":%q,"name":%q}}`, apiVersion, kind, body, metadata, namespace, name)
	if err := s.Put(home, document); err != nil {
		s.fail("%s: %v", document, err)
	}
}

func (s *simulation) delete(request string) {
	_, _ = s.Delete(ctx, refOf(requestKind, request), "", "") // it may be gone
	delete(s.granted, request)
}

// erase removes an object whatever its finalizers.
func (s *simulation) erase(o *object.Object) {
	gone := *o
	gone.Finalizers, gone.DeletionTimestamp = nil, "now"
	s.Replace(o.Ref(home), &gone)
}

func (s *simulation) userActs() {
	requests := s.all(requestKind)
	switch request, cluster := pick(s, requests...), pick(s, s.all(clusterKind)...); {
	case s.oneIn(5) && cluster != nil:
		protected := pick(s, "true", "false")
		s.log("a user sets protected=%s on %s", protected, cluster.Name)
		s.put(clusterKind, cluster.Name, `"labels":{"protected":"`+protected+`"}`, "")
	case s.random.IntN(8) >= len(requests):
		s.names++
		name, purpose := fmt.Sprint("r", s.names), pick(s, "shared", "own")
		s.log("a user makes %s, for %s", name, purpose)
		s.put(requestKind, name, `"labels":{}`, `"spec":{"purpose":"`+purpose+`"},`)
	default:
		s.log("a user deletes %s", request.Name)
		s.delete(request.Name)
	}
}

var (
	faultNames = slices.Sorted(maps.Keys(faults))

	faults = map[string]func(*simulation){
		"late": func(s *simulation) {
			i, kind := s.random.IntN(2), pick(s, kinds...)
			if h := s.hosts[i]; h.late[kind] && !s.oneIn(3) {
				h.deliver(1+s.random.IntN(3), func(watched string) bool { return watched == kind })
			} else {
				h.late[kind] = !h.late[kind]
				s.log("host %d's watch on %s is late: %t", i, kind, h.late[kind])
			}
		},
		"refuse": func(s *simulation) {
			i, kind, refused := s.random.IntN(2), pick(s, kinds...), s.oneIn(3)
			s.log("host %d's lists of %s are refused: %t", i, kind, refused)
			s.mu.Lock()
			s.hosts[i].refused[kind] = refused
			s.mu.Unlock()
			s.hosts[i].cut(kind)
		},
		"lead": func(s *simulation) {
			s.log("the standby takes the lead")
			slices.Reverse(s.hosts)
			// A host that starts in a gap has never known the hold.
			if s.hosts[0].tasks = map[string]*task{}; s.oneIn(2) && s.gap.IsZero() {
				s.log("and the leader restarts")
				s.hosts[1].stop()
				s.hosts[1] = s.newHost()
			}
		},
		"unserve": func(s *simulation) {
			s.serve(pick(s, clusterKind, requestKind, "", "", "", ""))
			s.wait(time.Second)
		},
		"gap": func(s *simulation) {
			if !s.gap.IsZero() {
				s.closeGap()
				return
			}
			s.log("the hold goes missing from the policies")
			s.gap = time.Now()
			for _, h := range s.hosts {
				h.setPolicies(s.lax)
			}
		},
		"restore":  (*simulation).restore,
		"rollback": (*simulation).rollBack,
		"force": func(s *simulation) {
			if request := pick(s, s.all(requestKind)...); request != nil && !slices.Contains(request.Finalizers, "orphan") && s.oneIn(2) {
				s.log("a user removes %s by force", request.Name)
				s.erase(request)
				delete(s.granted, request.Name)
				s.vanished[request.UID] = time.Now()
			}
		},
		"orphan": (*simulation).orphan,
		"hour": func(s *simulation) {
			if s.oneIn(4) {
				s.log("time passes")
				s.wait(pick(s, restoreWait/2, restoreWait+time.Minute))
			}
		},
		// These two act between a pass's requests.
		"race": func(*simulation) {},
		"lose": func(*simulation) {},
	}
)

func (s *simulation) serve(unserved string) {
	s.log("the kind that is served only in a later version is %q", unserved)
	s.mu.Lock()
	s.unserved = unserved
	s.mu.Unlock()
	for _, h := range s.hosts {
		h.cut(unserved)
	}
}

func (s *simulation) closeGap() {
	if !s.gap.IsZero() {
		s.log("the hold is back")
		s.gap = time.Time{}
		for _, h := range s.hosts {
			h.setPolicies(s.holding)
		}
	}
}

func (s *simulation) heal() {
	s.serve("")
	s.closeGap()
	s.mu.Lock()
	for _, h := range s.hosts {
		clear(h.late)
		clear(h.refused)
	}
	s.mu.Unlock()
	// Without a watch on CRDs, which this server lacks, a kind is looked for every two minutes.
	time.Sleep(3 * time.Minute)
	s.flow()
}

// restore loses every object, and begins to put them back as Velero does: with
// new UIDs, with no field managers, and perhaps without their status.
func (s *simulation) restore() {
	if len(s.backup) > 0 || !s.oneIn(4) {
		return
	}
	s.restores++
	withStatus := s.oneIn(2)
	for _, o := range s.Objects() {
		if s.erase(o.Object); o.Deleting() {
			continue
		}
		saved := *o.Object
		saved.Meta = object.Meta{Name: o.Name, Namespace: o.Namespace, Labels: o.Labels, Annotations: o.Annotations, Finalizers: o.Finalizers}
		if s.backup = append(s.backup, &saved); !withStatus {
			saved.Body = saved.With("status", nil).Body
		}
	}
	order := pick(s, "Clusters first", "requests first", "in any order")
	s.log("all is lost, and restored %s; with status: %t", order, withStatus)
	switch order {
	case "requests first":
		slices.Reverse(s.backup)
	case "in any order":
		s.random.Shuffle(len(s.backup), func(i, j int) { s.backup[i], s.backup[j] = s.backup[j], s.backup[i] })
	}
	// No pass runs meanwhile, as with a host that is stopped.
	for stopped := s.oneIn(3); stopped && len(s.backup) > 0; {
		s.restoreNext()
	}
}

func (s *simulation) restoreNext() {
	o := s.backup[0]
	s.backup, s.Now = s.backup[1:], time.Now()
	s.log("%s is restored", o.Name)
	if s.live(o.Kind, o.Name) != nil {
		s.fail("the host has made a new %s in the place of the one that was being restored", o.Name)
	} else if err := s.Put(home, object.Encode(o)); err != nil {
		s.fail("%v", err)
	}
}

// snapshot is etcd's, with what was true then.
type snapshot struct {
	objects []*object.Object
	model
}

// rollBack takes a snapshot of etcd or, given one, goes back to it. Each watch then has to list again.
func (s *simulation) rollBack() {
	if len(s.backup) > 0 || !s.oneIn(3) {
		return
	}
	now := slices.Concat(s.all(clusterKind), s.all(requestKind))
	if s.snapshot == nil || len(now) == 0 {
		s.log("etcd is saved")
		s.snapshot = &snapshot{now, s.clone()}
		return
	}
	s.log("etcd is restored")
	for _, o := range now {
		s.erase(o)
	}
	s.publish()
	s.mu.Lock()
	s.events, s.compacted = nil, s.version
	s.mu.Unlock()
	for _, o := range s.snapshot.objects {
		s.Seed(home, o)
	}
	s.model, s.snapshot = s.snapshot.model, nil
	for _, h := range s.hosts {
		for _, kind := range kinds {
			h.cut(kind)
		}
	}
}

// orphan is "kubectl delete --cascade=orphan", with a garbage collector that takes its signal off at once.
func (s *simulation) orphan() {
	request := pick(s, s.all(requestKind)...)
	// The signal reaches a host only by a watch, however late, that is not cut.
	for _, cutting := range []string{"refuse", "unserve", "lead", "hour", "rollback", "restore"} {
		if slices.Contains(s.faults, cutting) {
			return
		}
	}
	if request == nil || request.Deleting() {
		return
	}
	s.log("a user deletes %s, and orphans its objects", request.Name)
	s.orphaned[requestKind+"/"+request.Name] = true
	for _, cluster := range s.all(clusterKind) {
		s.orphans[cluster.Name] = s.orphans[cluster.Name] || slices.Contains(cluster.Finalizers, claimPrefix+request.UID)
	}
	signalled := *request
	signalled.Finalizers, signalled.DeletionTimestamp = append(slices.Clone(request.Finalizers), "orphan"), time.Now().UTC().Format(time.RFC3339)
	s.Replace(request.Ref(home), &signalled)
	s.put(requestKind, request.Name, `"finalizers":`+string(object.Encode(request.Finalizers)), "")
	delete(s.granted, request.Name)
}
