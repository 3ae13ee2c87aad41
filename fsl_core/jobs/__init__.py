"""Training and testing that can be stopped, resumed and shared among processes."""
