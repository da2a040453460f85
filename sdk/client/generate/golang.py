"""Writes schemas as Go types. It knows only the shapes that the API uses, and fails on any other."""

from subset import Schema, non_null, referent

SCALARS = {"string": "string", "integer": "int64", "number": "float64", "boolean": "bool"}
INITIALISMS = {"id", "url"}


def go_types(schemas: dict[str, Schema]) -> str:
    lines = ["package lockgate"]
    for name, schema in schemas.items():
        lines += ["", *comment(schema)]
        if "enum" in schema:
            values = [f'{name}{exported(value)} {name} = "{value}"' for value in schema["enum"]]
            lines += [f"type {name} string", "", "const (", *values, ")"]
        else:
            lines += [f"type {name} struct {{", *fields(schema, schemas), "}"]
    return "\n".join(lines) + "\n"


def fields(schema: Schema, schemas: dict[str, Schema]) -> list[str]:
    if "$ref" in schema:
        return [referent(schema)]
    if "allOf" in schema:
        return [line for part in schema["allOf"] for line in fields(part, schemas)]
    # Go has no unions, so one struct has the fields of every variant.
    variants = schema.get("oneOf", [schema])
    lines = []
    for name, field in {name: field for variant in variants for name, field in variant["properties"].items()}.items():
        is_required = all(name in variant.get("required", ()) for variant in variants)
        kind = go_type(field)
        if not is_required and needs_pointer(field, schemas):
            kind = f"*{kind}"
        lines += [*comment(field), f'{exported(name)} {kind} `json:"{name}{"" if is_required else ",omitzero"}"`']
    return lines


def needs_pointer(field: Schema, schemas: dict[str, Schema]) -> bool:
    """Whether the zero value could mean something else than absence."""
    if "$ref" in non_null(field):
        return "enum" not in schemas[referent(non_null(field))]
    return go_type(field) in ("int64", "float64") or field.get("type") == ["boolean", "null"]


def go_type(schema: Schema) -> str:
    schema = non_null(schema)
    if "$ref" in schema:
        return referent(schema)
    kinds = schema.get("type", [])
    match [kinds] if isinstance(kinds, str) else [kind for kind in kinds if kind != "null"]:
        case []:
            return "any"
        case ["array"]:
            item = go_type(schema["items"])
            # As `any`, free-form JSON can be given as a struct, a map or a `json.RawMessage`.
            return "any" if item == "any" else f"[]{item}"
        case ["object"]:
            values = schema["additionalProperties"]
            return "any" if values is True else f"map[string]{go_type(values)}"
        case [kind]:
            return SCALARS[kind]
    raise ValueError(f"no Go type for {schema}")


def exported(name: str) -> str:
    return "".join(word.upper() if word in INITIALISMS else word.capitalize() for word in name.split("_"))


def comment(schema: Schema) -> list[str]:
    return [f"// {line}" for line in schema.get("description", "").splitlines()]
