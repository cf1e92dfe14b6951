"""The operator's own records, set beside the inbox: credits that were booked, and orders."""
