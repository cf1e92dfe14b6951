"""An empty Typer command."""

import typer

typer.run(lambda: None)
