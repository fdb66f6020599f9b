"""Specs and values as JSON and MessagePack."""

# Pickles of release 0.1 look for these here.
from fehu_py.wire.documents.api import configure as configure
from fehu_py.wire.documents.api import env_specs_from_json as env_specs_from_json
from fehu_py.wire.documents.api import spec_from_bytes as spec_from_bytes
from fehu_py.wire.documents.api import spec_from_json as spec_from_json
from fehu_py.wire.documents.api import to_bytes as to_bytes
from fehu_py.wire.documents.api import to_json as to_json
from fehu_py.wire.documents.api import value_from_bytes as value_from_bytes
from fehu_py.wire.documents.api import value_from_json as value_from_json
