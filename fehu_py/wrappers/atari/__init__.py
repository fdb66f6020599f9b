"""The Atari chain, and the image wrappers."""

# Pickles of release 0.1 look for these here.
from fehu_py.wrappers.atari.chain import AtariEnv as AtariEnv
from fehu_py.wrappers.atari.chain import AtariFrames as AtariFrames
from fehu_py.wrappers.atari.chain import make_atari as make_atari
