# Tenon asks four packages. Their rules are sets, so files add up.
#
#	package         rules         input
#	tenon.schedule  deny, score   candidate, new, holders
#	tenon.cleanup   hold, retain  object, reason, deleting, total
#	tenon.apply     deny          object, existing, sources, adopting
#	tenon.access    deny          use, group, kind, name, from
#
# Every input also has plugin, config, parent, namespace, home, target and now.
package tenon.cleanup

hold contains msg if {
	input.object.metadata.labels["example.com/protected"] == "true"
	msg := sprintf("%s is protected: remove its label example.com/protected", [input.object.metadata.name])
}
