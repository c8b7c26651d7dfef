"""The automatic choice of a preconditioner and a method."""
