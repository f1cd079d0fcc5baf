package simulation_test

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tenon/tenon/host/internal/memory"
	"github.com/tenon/tenon/host/internal/object"
)

const claimPrefix = "request." + group + "/"

// model is what users have been told and have asked for. It knows nothing of marks or inventories.
type model struct {
	// granted has the Cluster of each request that wants one, also while the request is being restored.
	granted map[string]string
	// vanished has the time at which a request was removed by force, by its UID.
	vanished map[string]time.Time
	// orphaned are the parents deleted with --cascade=orphan, and orphans the Clusters that they had.
	orphaned, orphans map[string]bool
	// backup is what has yet to be restored.
	backup []*object.Object
	// running is the parent whose pass this is.
	running string
}

func newModel() model {
	return model{granted: map[string]string{}, vanished: map[string]time.Time{}, orphaned: map[string]bool{}, orphans: map[string]bool{}}
}

func (m model) clone() model {
	return model{granted: maps.Clone(m.granted), vanished: maps.Clone(m.vanished), orphaned: maps.Clone(m.orphaned), orphans: maps.Clone(m.orphans)}
}

func claimsOn(cluster *object.Object) []string {
	if cluster == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(cluster.Finalizers), func(f string) bool { return !strings.HasPrefix(f, claimPrefix) })
}

// judge holds one of the host's writes against the model.
func (s *simulation) judge(change memory.Change) {
	name := change.Ref.Name
	if change.Ref.Kind == requestKind {
		if change.After != nil && !change.After.Deleting() {
			s.judgeGrant(name, change.After.Get("status.cluster.name").Str)
		}
		return
	}
	before, after := claimsOn(change.Before), claimsOn(change.After)
	if len(after) > len(before) && (len(after) > tenancyCount || len(after) > 1 && change.After.Get("spec.tenancy").Str == "Exclusive") {
		s.fail("%s is overbooked: %v", name, after)
	}
	deleted := change.Verb == "delete"
	for _, claim := range before {
		if since, ok := s.vanished[claim[len(claimPrefix):]]; ok && (deleted || !slices.Contains(after, claim)) && time.Since(since) < restoreWait-time.Second {
			s.fail("%s lost the claim of a request that vanished only %v ago", name, time.Since(since))
		}
	}
	tenants := slices.DeleteFunc(slices.Sorted(maps.Keys(s.granted)), func(request string) bool { return s.granted[request] != name })
	switch {
	case !deleted:
		if len(after) < len(before) && len(after) < len(tenants) {
			s.fail("%s lost a claim, and is wanted by %v", name, tenants)
		}
		return
	case len(tenants) > 0:
		s.fail("%s was deleted, and is wanted by %v", name, tenants)
	case change.Before.Labels["protected"] == "true" && (s.gap.IsZero() || time.Since(s.gap) < policyGrace):
		s.fail("%s was deleted under a hold", name)
	case s.orphaned[s.running]:
		s.fail("%s was deleted for %s, which was to orphan it", name, s.running)
	}
	s.deletes++
	for _, request := range s.all(requestKind) {
		if !request.Deleting() && slices.Contains(before, claimPrefix+request.UID) {
			s.fail("%s was deleted, and is claimed by %s", name, request.Name)
		}
	}
}

func (s *simulation) judgeGrant(request, cluster string) {
	if before := s.granted[request]; cluster != "" && before != "" && before != cluster {
		s.fail("%s has moved from %s to %s", request, before, cluster)
	} else if cluster != "" {
		s.granted[request] = cluster
	}
}
