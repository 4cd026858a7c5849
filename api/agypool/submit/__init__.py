"""From a request to stored jobs."""
