def counted(number: int, noun: str) -> str:
    """Such as `1 delivery` or `2 deliveries`."""
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{number} {noun if number == 1 else plural}"
