"""The certificates that the operator tells wsctl to trust."""

import os
import ssl

from wsctl.errors import UsageError


def context_from_environment() -> ssl.SSLContext | None:
    if not (path := os.environ.get("SSL_CERT_FILE")):
        return None
    try:
        return ssl.create_default_context(cafile=path)
    except OSError as failure:
        reason = "it is not a file of PEM certificates" if isinstance(failure, ssl.SSLError) else failure.strerror
        message = f"SSL_CERT_FILE names {path}, which cannot be read: {reason}."
        raise UsageError(message, "Correct the variable, or unset it.", code="unusable_ca_file") from None
