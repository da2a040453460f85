"""Usage: merge.py DIR

Prints the rustdoc JSON of lockgate-service as if it defined everything that it exports.

cargo-semver-checks does not follow a re-export into another crate. Checking each of those crates
whole would freeze their internals too. So this takes just the exported items from DIR/*.json.
"""

import json
import sys
from pathlib import Path

FACADE = "lockgate_service"
# The keys under which rustdoc's JSON lists the ids of an item's members.
MEMBER_KEYS = {"items", "impls", "fields", "variants", "tuple", "implementations"}


class Merger:
    def __init__(self, crates):
        self.crates = crates
        self.ids = {}
        self.paths = {}
        self.external = {}
        self.pending = []
        self.definitions = {
            self.key(name, item["id"]): (name, item)
            for name, crate in crates.items()
            for item in crate["index"].values()
            if item["crate_id"] == 0
        }

    def key(self, crate, old_id):
        """Identifies an item across crates, each of which numbers it differently."""
        summary = self.crates[crate]["paths"].get(str(old_id))
        return (summary["kind"], *summary["path"]) if summary else (crate, old_id)

    def new_id(self, crate, old_id):
        key = self.key(crate, old_id)
        if key not in self.ids:
            self.ids[key] = len(self.ids)
            if summary := self.crates[crate]["paths"].get(str(old_id)):
                self.paths[self.ids[key]] = {**summary, "crate_id": self.crate_id(summary["path"][0])}
        return self.ids[key]

    def crate_id(self, name):
        return 0 if name in self.crates else self.external.setdefault(name, len(self.external) + 1)

    def include(self, crate, old_id):
        key = self.key(crate, old_id)
        if key in self.definitions:
            self.pending.append(key)
        elif str(key[1]).startswith("lockgate_"):
            sys.exit(f"error: the library exports from {key[1]}; list that crate in host/service/semver/rustdoc")
        return self.new_id(crate, old_id)

    def renumber(self, crate, value, key=None):
        """Includes an item's members and what it re-exports, but not the types that it only mentions."""
        if isinstance(value, dict):
            if key == "use":
                return {**value, "id": self.include(crate, value["id"])}
            return {name: self.renumber(crate, member, name) for name, member in value.items()}
        if isinstance(value, list):
            kept = [each for each in value if key != "impls" or self.is_promised(crate, each)]
            return [self.renumber(crate, each, key) for each in kept]
        if isinstance(value, int) and key in MEMBER_KEYS:
            return self.include(crate, value)
        return self.new_id(crate, value) if key == "id" else value

    def is_promised(self, crate, impl_id):
        """Blanket impls are other crates' doing, and utoipa's traits may change."""
        impl = self.crates[crate]["index"][str(impl_id)]["inner"]["impl"]
        is_utoipas = impl["trait"] and self.key(crate, impl["trait"]["id"])[1] == "utoipa"
        return not impl["blanket_impl"] and not is_utoipas

    def merge(self):
        facade = self.crates[FACADE]
        root = self.include(FACADE, facade["root"])
        # cargo-semver-checks looks this trait up, whether or not an item mentions it.
        sized = next(id for id, summary in facade["paths"].items() if summary["path"] == ["core", "marker", "Sized"])
        self.new_id(FACADE, sized)
        index = {}
        while self.pending:
            crate, item = self.definitions[self.pending.pop()]
            if self.new_id(crate, item["id"]) in index:
                continue
            # A span in a dependency's macro would name a path of this machine.
            span = item["span"] if item["span"] and item["span"]["filename"].startswith("host/") else None
            item = self.renumber(crate, {**item, "docs": None, "links": {}, "span": span})
            index[item["id"]] = item
        external = {id: {"name": name, "html_root_url": None, "path": ""} for name, id in self.external.items()}
        return {**facade, "root": root, "index": index, "paths": self.paths, "external_crates": external}


if __name__ == "__main__":
    crates = {file.stem: json.loads(file.read_bytes()) for file in sorted(Path(sys.argv[1]).glob("*.json"))}
    json.dump(Merger(crates).merge(), sys.stdout, separators=(",", ":"))
