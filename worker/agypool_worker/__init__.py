"""What runs jobs. It is started as a process: `agypool worker`."""
