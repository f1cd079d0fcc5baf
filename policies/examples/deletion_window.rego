# The scheduler deletes Clusters only while someone is at work to notice.
package tenon.cleanup

deletion_window_is_open if {
	now := time.parse_rfc3339_ns(input.now)
	not time.weekday(now) in {"Saturday", "Sunday"}
	[hour, _, _] := time.clock(now)
	hour >= 9
	hour < 17
}

hold contains "Clusters are deleted only from Monday to Friday, 09:00 to 17:00 UTC" if {
	input.plugin == "scheduler"
	input.object.kind == "Cluster"
	not deletion_window_is_open
}
