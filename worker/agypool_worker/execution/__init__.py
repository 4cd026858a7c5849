"""One lease, from its claim until it is settled."""
