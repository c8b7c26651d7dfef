"""Threads: one pool, a team for short kernels, and the choice of whether to use them."""
