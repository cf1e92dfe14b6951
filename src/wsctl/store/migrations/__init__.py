"""One module for each stored format. Its `apply` takes a store there from the format before."""
