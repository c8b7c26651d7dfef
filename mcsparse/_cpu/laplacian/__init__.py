"""Preconditioners for graph Laplacians and diffusion: multigrid, and sampled elimination."""
