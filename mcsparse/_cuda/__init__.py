"""GPU kernels: Triton compiles them, CuPy holds their arrays and launches them."""
