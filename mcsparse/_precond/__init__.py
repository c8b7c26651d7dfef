"""The preconditioners. Each one is an `Operator`."""
