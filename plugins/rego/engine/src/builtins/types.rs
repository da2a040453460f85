//! Comparisons, and questions about a value's type.

use super::{Answer, Builtin, Operands, builtin, ok};
use crate::Value;

pub const BUILTINS: &[Builtin] = &[
    builtin("equal", 2, |args, _| ok(args[0] == args[1])),
    builtin("neq", 2, |args, _| ok(args[0] != args[1])),
    builtin("lt", 2, |args, _| ok(args[0] < args[1])),
    builtin("lte", 2, |args, _| ok(args[0] <= args[1])),
    builtin("gt", 2, |args, _| ok(args[0] > args[1])),
    builtin("gte", 2, |args, _| ok(args[0] >= args[1])),
    builtin("type_name", 1, |args, _| ok(args[0].type_name())),
    builtin("is_array", 1, |args, _| ok(matches!(args[0], Value::Array(_)))),
    builtin("is_boolean", 1, |args, _| ok(matches!(args[0], Value::Bool(_)))),
    builtin("is_null", 1, |args, _| ok(matches!(args[0], Value::Null))),
    builtin("is_number", 1, |args, _| ok(matches!(args[0], Value::Number(_)))),
    builtin("is_object", 1, |args, _| ok(matches!(args[0], Value::Object(_)))),
    builtin("is_set", 1, |args, _| ok(matches!(args[0], Value::Set(_)))),
    builtin("is_string", 1, |args, _| ok(matches!(args[0], Value::String(_)))),
    builtin("cast_array", 1, |args, _| ok(Value::array(args.at(0).members()?))),
    builtin("cast_set", 1, |args, _| ok(Value::set(args.at(0).members()?))),
    builtin("cast_boolean", 1, |args, _| cast(args, "boolean")),
    builtin("cast_null", 1, |args, _| cast(args, "null")),
    builtin("cast_object", 1, |args, _| cast(args, "object")),
    builtin("cast_string", 1, |args, _| cast(args, "string")),
];

fn cast(args: &[Value], type_name: &str) -> Answer {
    if args[0].type_name() == type_name {
        ok(&args[0])
    } else {
        Err(args.at(0).expected(type_name))
    }
}
