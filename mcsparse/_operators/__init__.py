"""The base operator, its algebra, and the operator that applies a stored factor."""
