"""A clock for wsctl in this process, so that a test need not wait."""


class Clock:
    """Its monotonic time passes only in `sleep`, which returns at once."""

    def __init__(self, monkeypatch):
        self.now = 0.0
        monkeypatch.setattr("wsctl.clock.monotonic", self.monotonic)
        monkeypatch.setattr("wsctl.clock.sleep", self.sleep)

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        assert self.now < 10**5, "it never ends"
