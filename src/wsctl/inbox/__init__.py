"""Events in, transfer states and outgoing messages out."""
