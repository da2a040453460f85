"""Cuts the OpenAPI document down to the schemas that the clients use, under the names that they use."""

from typing import Any

Schema = dict[str, Any]

# Each POST route under /v1/runs, with the names of its request and its answer. None leaves one out.
ROUTES = {
    "": ("NewRun", "RunCreated"),
    "/{id}/calls": ("Call", "Decision"),
    "/{id}/executions": (None, "Executed"),
    "/{id}/intent": ("Intent", "Posted"),
    "/{id}/interrupt": ("Interrupt", "Interrupted"),
    "/{id}/turns": ("NewTurn", "Turn"),
    "/{id}/messages": ("Message", "Posted"),
}
# The API may add values to these.
OPEN_ENUMS = {"Source", "ExecutionStatus"}
# A default would make a generator take its field for required. The rest say nothing that a type can.
DROPPED = {"default", "format", "propertyNames", "uniqueItems"}
PREFIX = "#/components/schemas/"


def subset(document: Schema) -> dict[str, Schema]:
    schemas, renamed = document["components"]["schemas"], roots(document)
    kept: dict[str, Schema] = {}

    def keep(name: str) -> str:
        new_name = renamed.get(name, name)
        if new_name not in kept:
            kept[new_name] = {}
            kept[new_name] = simplify(schemas[name])
        return new_name

    def simplify(schema: Schema) -> Schema:
        schema = {key: value for key, value in schema.items() if key not in DROPPED}
        if schema.get("additionalProperties") is False:
            del schema["additionalProperties"]
        if "$ref" in schema:
            name = referent(schema)
            if schemas[name].get("type") == "string" and "enum" not in schemas[name]:
                del schema["$ref"]
                return schema | {"type": "string"}
            return schema | {"$ref": PREFIX + keep(name)}
        if "properties" in schema:
            schema["properties"] = {name: simplify(field) for name, field in schema["properties"].items()}
        elif "object" in schema.get("type", ()):
            schema.setdefault("additionalProperties", True)
        for key in ("items", "additionalProperties"):
            if isinstance(schema.get(key), dict):
                schema[key] = simplify(schema[key])
        for key in ("oneOf", "allOf"):
            if key in schema:
                schema[key] = [simplify(part) for part in schema[key]]
        return hoist_description(schema)

    for name in renamed:
        keep(name)
    return dict(sorted(kept.items()))


def roots(document: Schema) -> dict[str, str]:
    renamed = {}
    for route, names in ROUTES.items():
        operation = document["paths"][f"/v1/runs{route}"]["post"]
        success = next(answer for status, answer in operation["responses"].items() if status.startswith("2"))
        for name, part in zip(names, (operation["requestBody"], success)):
            if name:
                renamed[referent(non_null(part["content"]["application/json"]["schema"]))] = name
    return renamed


def hoist_description(schema: Schema) -> Schema:
    """An optional reference has its description inside the union, where generators do not look."""
    inner = non_null(schema)
    if inner is not schema and "description" in inner:
        schema.setdefault("description", inner.pop("description"))
    return schema


def non_null(schema: Schema) -> Schema:
    parts: list[Schema] = schema.get("oneOf", [])
    others = [part for part in parts if part.get("type") != "null"]
    return others[0] if len(parts) == 2 and len(others) == 1 else schema


def referent(schema: Schema) -> str:
    return str(schema["$ref"]).removeprefix(PREFIX)
