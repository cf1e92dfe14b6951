"""Events in; decided transfers, and messages for the operator's app, out."""
