package lockgate

import (
	"encoding/json"
	"fmt"
	"reflect"
	"runtime"
	"strings"
)

// Handler evaluates one tool, or screens its results. Make one with [On], [Answer] or [OnResult].
type Handler struct {
	tool     string
	place    place
	reads    reflect.Type
	evaluate func(Call, Context) (Verdict, error)
	screen   func(Call, Result, Context) (ResultVerdict, error)
}

// ExportTools makes a policy of a handler for each tool. Lockgate holds the tools' names, and the
// fields of each handler's arguments, against the bundle's tools.json.
//
// The JSON settings fill settings, a pointer. If that is a [Policy] it evaluates any other tool, which
// is otherwise denied.
func ExportTools(settings any, handlers ...Handler) {
	var policy toolPolicy
	policy.otherwise, _ = settings.(Policy)
	for _, handler := range handlers {
		if handler.screen != nil {
			policy.resultHandlers = append(policy.resultHandlers, handler)
		} else {
			policy.handlers = append(policy.handlers, handler)
		}
	}
	exported, exportedSettings = policy, settings
}

// On evaluates a tool by its arguments, which it reads as [Arguments] does. A missing argument denies
// the call, unless its field can be nil or is tagged omitempty.
func On[T any](tool string, handle func(arguments T, context Context) (Verdict, error)) Handler {
	read := argumentsReader[T]()
	evaluate := func(call Call, context Context) (Verdict, error) {
		arguments, err := read(call)
		if err != nil {
			return Verdict{}, err
		}
		return handle(arguments, context)
	}
	return Handler{tool: tool, place: caller(), reads: reflect.TypeFor[T](), evaluate: evaluate}
}

func argumentsReader[T any]() func(Call) (T, error) {
	// Reflection is slow. What it learns before the module is snapshotted costs no call anything.
	eachRead(reflect.TypeFor[T](), nil, nil, func(_, _ []string) {})
	return func(call Call) (T, error) { return unmarshalRequired[T](call.ArgumentsJSON) }
}

// Answer gives a tool one verdict, whatever its arguments.
func Answer(tool string, verdict Verdict) Handler {
	return Handler{tool: tool, place: caller(), evaluate: func(Call, Context) (Verdict, error) { return verdict, nil }}
}

type toolPolicy struct {
	handlers, resultHandlers []Handler
	otherwise                Policy
}

func (p toolPolicy) Evaluate(call Call, context Context) (Verdict, error) {
	for _, handler := range p.handlers {
		if handler.tool == call.Tool {
			return handler.evaluate(call, context)
		}
	}
	if p.otherwise != nil {
		return p.otherwise.Evaluate(call, context)
	}
	return Deny("no_rule", "no rule covers `"+call.Tool+"`"), nil
}

// caller is where the author called the function that calls this.
func caller() place {
	_, own, _, _ := runtime.Caller(0)
	_, file, line, _ := runtime.Caller(2)
	return place{strings.TrimPrefix(file, strings.TrimSuffix(own, "sdk/tools.go")), line}
}

// requireFields tells a zero that was given from one that encoding/json left.
func requireFields(value reflect.Value, text []byte, path string) error {
	if !hasZeroField(value) {
		return nil
	}
	switch value = reflect.Indirect(value); value.Kind() {
	case reflect.Struct:
		var given map[string]json.RawMessage
		if err := json.Unmarshal(text, &given); err != nil {
			return err
		}
		for _, field := range fieldsOf(value.Type()) {
			inner, name := given[field.key], strings.TrimPrefix(path+"."+field.key, ".")
			if inner == nil || string(inner) == "null" {
				if field.isRequired {
					return fmt.Errorf("`%s`: expected %s, found nothing", name, expected(field.shape))
				}
			} else if part, err := value.FieldByIndexErr(field.index); err == nil {
				if err := requireFields(part, inner, name); err != nil {
					return err
				}
			}
		}
	case reflect.Slice, reflect.Array:
		var items []json.RawMessage
		if err := json.Unmarshal(text, &items); err != nil {
			return err
		}
		for index := range min(len(items), value.Len()) {
			if err := requireFields(value.Index(index), items[index], fmt.Sprintf("%s[%d]", path, index)); err != nil {
				return err
			}
		}
	}
	return nil
}

// hasZeroField spares most calls a second reading of their JSON.
func hasZeroField(value reflect.Value) bool {
	if value = reflect.Indirect(value); !value.IsValid() {
		return false
	}
	switch value.Kind() {
	case reflect.Struct:
		for _, field := range fieldsOf(value.Type()) {
			part, err := value.FieldByIndexErr(field.index)
			if err == nil && ((field.isRequired && part.IsZero()) || hasZeroField(part)) {
				return true
			}
		}
	case reflect.Slice, reflect.Array:
		for index := range value.Len() {
			if hasZeroField(value.Index(index)) {
				return true
			}
		}
	}
	return false
}
