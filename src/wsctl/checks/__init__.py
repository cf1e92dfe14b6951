"""The checks behind `status`, `smoke` and `reconcile`. Each check gives rows of a report."""
