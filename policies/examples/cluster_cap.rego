# The scheduler creates no Cluster once there are this many. Requests still go
# to Clusters that have room, and the others wait until a Cluster is gone.
package tenon.schedule

cluster_cap := 10

deny contains msg if {
	input.plugin == "scheduler"
	input.new
	count(tenon.list("clusters.openmcp.cloud/v1alpha1", "Cluster", "")) >= cluster_cap
	msg := sprintf("the cap of %d Clusters is reached", [cluster_cap])
}
