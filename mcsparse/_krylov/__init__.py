"""`solve`: Krylov methods, and the search for a preconditioner that makes them converge."""
