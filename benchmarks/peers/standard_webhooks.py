"""A plain loop over the standardwebhooks library."""

import json
import sys

from standardwebhooks import Webhook

webhook = Webhook(sys.argv[2])
with open(sys.argv[1]) as lines:
    for line in lines:
        capture = json.loads(line)
        webhook.verify(capture["body"], capture["headers"])
