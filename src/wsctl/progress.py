from collections.abc import Callable
from contextlib import AbstractContextManager

Progress = Callable[[str, int | None], AbstractContextManager[Callable[[int], None]]]
"""Takes a label and a total, and yields a function that counts steps done."""
