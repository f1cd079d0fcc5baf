package broken

var _ = undeclared
