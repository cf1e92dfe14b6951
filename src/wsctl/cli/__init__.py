"""One module per noun: parse arguments, make one call, render."""
