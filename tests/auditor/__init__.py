"""A seeded simulation that knows what each customer really paid, and hunts for a wrong balance.

`chain.py` is the truth, `providers.py` reports it or lies about it, and `app.py` runs the manual's handler.
`world.py` plays the steps, `operator.py` is the person on call, and `audit.py` checks the four rules after each step.
`service.py` is a node with faults, and `node_audit.py` checks that none of them hides or contradicts a payment.

`python -m tests.auditor FIRST LAST` runs a range of seeds. With one seed, it prints the story.
"""
