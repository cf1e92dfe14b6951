"""Testing the providers' claims against the chains themselves."""
