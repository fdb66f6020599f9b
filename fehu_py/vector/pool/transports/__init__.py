"""What carries requests to the groups: a plain call, threads, processes or Ray actors."""
