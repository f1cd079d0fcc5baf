package tenon.controlplane_test

import data.tenon.access
import data.tenon.apply
import data.tenon.cleanup

control_plane := {
	"plugin": "controlplane", "home": "connection:onboarding", "target": "host",
	"parent": {"metadata": {"name": "ours", "namespace": "team"}},
}

namespace(name, owner) := {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {
	"openmcp.cloud/managed-by": "ManagedControlPlane",
	"core.openmcp.cloud/mcp-namespace": "team",
	"core.openmcp.cloud/mcp-name": owner,
}}}

objects(_, "Namespace", _, name) := namespace(name, trim_prefix(name, "mcp--"))

objects(_, "ClusterRequest", "mcp--ours", name) := {"metadata": {"name": name, "annotations": {"tenon.dev/owner": "controlplane"}}}

objects(_, "ClusterRequest", "mcp--inherited", name) := {"metadata": {"name": name}}

access_requests(_, _, _) := [{"status": {"secretRef": {"name": "granted"}}}]

objections(question) := all if {
	all := (access.deny | apply.deny) | cleanup.hold with input as object.union(control_plane, question)
		with tenon.get as objects
		with tenon.list as access_requests
}

reads(target, from, name) if count(objections({"use": "read", "target": target, "group": "", "kind": "Secret", "from": from, "name": name})) == 0

copies(target, from, name) if count(objections({"sources": [{"kind": "Secret", "target": target, "namespace": from, "name": name, "key": "k"}]})) == 0

test_only_granted_secrets_are_read_and_copied if {
	reads("host", "mcp--ours", "granted")
	copies("host", "mcp--ours", "granted")
	every other in [["host", "mcp--ours", "cluster-kubeconfig"], ["host", "mcp--theirs", "granted"], ["parent", "mcp--ours", "granted"]] {
		not reads(other[0], other[1], other[2])
		not copies(other[0], other[1], other[2])
	}
}

adopts_and_deletes(target_object) if count(objections({"adopting": true, "reason": "parentDeleted", "object": target_object})) == 0

test_only_its_own_namespace_is_adopted_and_deleted if {
	adopts_and_deletes(namespace("mcp--ours", "ours"))
	count(objections({"adopting": true, "reason": "parentDeleted", "object": namespace("mcp--theirs", "theirs")})) == 2
	not adopts_and_deletes(namespace("kube-system", "ours"))
}

test_a_request_that_was_never_adopted_holds_its_namespace if {
	some why in objections({"reason": "parentDeleted", "object": namespace("mcp--inherited", "ours")})
	contains(why, "never adopted")
}

adopts_request(in_namespace, metadata) if {
	request := {"apiVersion": "clusters.openmcp.cloud/v1alpha1", "kind": "ClusterRequest", "metadata": {"name": "x", "namespace": in_namespace}}
	count(objections({"adopting": true, "object": request, "parent": {"metadata": metadata}})) == 0
}

test_requests_are_taken_over_only_at_deletion if {
	deleting := {"deletionTimestamp": "2026-01-01T00:00:00Z"}
	adopts_request("mcp--ours", deleting)
	not adopts_request("mcp--ours", {})
	not adopts_request("mcp--theirs", deleting)
}
