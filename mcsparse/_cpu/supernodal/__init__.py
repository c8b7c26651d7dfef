"""Supernodal elimination with dropping, and sweeps on its panels."""
