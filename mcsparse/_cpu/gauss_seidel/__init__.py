"""Symmetric Gauss-Seidel by Eisenstat's trick: the order of the rows, packing and sweeps."""
