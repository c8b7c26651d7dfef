"""Incomplete factorizations and sparse triangular solves, above the back ends."""
