"""What `mcsparse.torch` and `mcsparse.jax` share. Nothing here imports either library."""
