# An AccessRequest may not ask for wildcards or for cluster-admin.
package tenon.apply

deny contains "an AccessRequest must name its verbs, groups and resources, without *" if {
	input.plugin == "accessrequest"
	some rule in input.object.rules
	some field in ["verbs", "apiGroups", "resources"]
	"*" in rule[field]
}

deny contains "an AccessRequest may not ask for cluster-admin" if {
	input.plugin == "accessrequest"
	input.object.roleRef.name == "cluster-admin"
}
