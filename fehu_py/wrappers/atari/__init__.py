"""The Atari chain, and the image wrappers."""

# Pickles of version 0.1 name these here.
from fehu_py.wrappers.atari.chain import AtariEnv as AtariEnv
from fehu_py.wrappers.atari.chain import AtariFrames as AtariFrames
