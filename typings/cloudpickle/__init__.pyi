import pickle
from typing import Any

class Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any: ...
