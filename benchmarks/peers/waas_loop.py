"""A plain loop over the Python verifier in WaaS's document, whose code is in the file given second."""

import json
import runpy
import sys

verify = runpy.run_path(sys.argv[2])["verify_webhook"]
with open(sys.argv[1]) as lines:
    for line in lines:
        capture = json.loads(line)
        headers = capture["headers"]
        assert verify(capture["body"].encode(), headers["X-WaaS-Timestamp"], headers["X-WaaS-Signature"], 10**9)
