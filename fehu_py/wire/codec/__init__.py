"""Elements as bytes."""

# Pickles of release 0.1 look for it here.
from fehu_py.wire.codec.codec import Codec as Codec
