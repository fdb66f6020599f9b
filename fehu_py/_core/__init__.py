"""Rules that every layer shares: errors, results, arguments, numbers, streams, limits."""
