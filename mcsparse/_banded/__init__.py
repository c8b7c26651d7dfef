"""Tridiagonal and pentadiagonal solvers: all that does not depend on the back end."""
