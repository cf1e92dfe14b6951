from wsctl.providers.recipe import Recipe


def request_recipe(sign_query: bool) -> Recipe:
    """PQPA signs API calls as it signs callbacks. Its document does not say whether the query counts."""
    path = "{path_with_query}" if sign_query else "{path}"
    return Recipe(
        algorithm="hmac-sha256",
        message="\n".join(["{method}", path, "{timestamp}", "{nonce}", "{body_sha256}"]),
        timestamp="milliseconds",
        headers={
            "X-Api-Key": "{api_key}",
            "X-Timestamp": "{timestamp}",
            "X-Nonce": "{nonce}",
            "X-Signature": "{signature}",
        },
    )
