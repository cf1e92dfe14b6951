"""Commands that prove things: smoke, reconcile, status."""
