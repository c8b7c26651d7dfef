"""Graph algorithms on sparsity patterns. They run on the host for both back ends."""
