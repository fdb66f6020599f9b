"""The Atari chain, and the image wrappers."""
