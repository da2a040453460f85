"""The program that componentize-py is given: an interpreter that has no policy yet.

Its `configure` is called once by `lockgate policy build`. That imports the project, whose SDK then takes over.
"""

import gc
import os
import sys
import traceback

from componentize_py_types import Err

# The SDK needs these, so each build would otherwise compile them again.
for module in ["dataclasses", "datetime", "decimal", "functools", "inspect", "json", "re", "typing"]:
    __import__(module)

# componentize-py shows these directories only while it runs, and a project may import from them.
for root in ["/python", "/world", "/bundled"]:
    for directory, _, names in os.walk(root):
        if "__pycache__" not in directory:
            os.makedirs(f"/0/library{directory}")
            for name in names:
                with open(f"{directory}/{name}", "rb") as source, open(f"/0/library{directory}/{name}", "wb") as copy:
                    copy.write(source.read())


class WitWorld:
    def configure(self, path: bytes) -> None:
        sys.path[:] = path.decode().split(":")
        sys.path_importer_cache.clear()
        # Files have no times here, so cached bytecode could not be told from stale bytecode.
        sys.dont_write_bytecode, sys.pycache_prefix = True, "/no-bytecode"
        try:
            guest = __import__("lockgate_policy._guest", fromlist=["WitWorld"]).WitWorld()
        except BaseException as error:
            frames = error.__traceback__ and error.__traceback__.tb_next
            raise Err("".join(traceback.format_exception(type(error), error, frames, chain=False))) from None
        for name in dir(guest):
            if not name.startswith("_"):
                setattr(WitWorld, name, getattr(guest, name))
        # A collection during a call would write to every object, and so to every page of the snapshot.
        gc.collect()
        gc.freeze()
