"""The CPU back end: Cython kernels, their thread pool and the choice of instruction set."""
