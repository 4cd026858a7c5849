"""Pure decisions: they read no clock and no Redis."""
