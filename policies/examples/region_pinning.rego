# A request whose namespace has the label example.com/region is placed only on
# a Cluster with the same label. Where the namespace has none, the request may
# set the label itself.
package tenon.schedule

pinned_region := region if {
	region := input.namespace.metadata.labels["example.com/region"]
} else := input.parent.metadata.labels["example.com/region"]

deny contains msg if {
	input.plugin == "scheduler"
	region := object.get(input.candidate, ["metadata", "labels", "example.com/region"], "no region")
	region != pinned_region
	msg := sprintf("the request is pinned to region %s, and the Cluster is in %s", [pinned_region, region])
}
