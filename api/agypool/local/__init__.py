"""The local pool: one background supervisor per home, with a real server and a worker."""
