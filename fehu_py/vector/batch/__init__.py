"""`BatchEnv`, and what it shares with the vector wrappers: array libraries, guards, lazy infos."""
