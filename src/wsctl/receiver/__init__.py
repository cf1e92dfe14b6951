"""The HTTP server behind `listen`, and the forwarder."""
