package lockgate

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

type place struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

type named struct {
	Name string `json:"name"`
	place
}

type read struct {
	Tools []string `json:"tools"`
	Path  []string `json:"path"`
	Types []string `json:"types,omitempty"`
	place
}

// description is the answer of the describe export.
type description struct {
	Tools    []named `json:"tools,omitempty"`
	Reads    []read  `json:"reads,omitempty"`
	Problems []named `json:"problems,omitempty"`
}

func describePolicy(policy Policy) (found description) {
	tools, _ := policy.(toolPolicy)
	for _, handler := range tools.handlers {
		problem := ""
		if strings.HasSuffix(handler.tool, "*") {
			problem = "is no tool's name; evaluate a family of tools in `Evaluate`"
		} else if slices.ContainsFunc(found.Tools, func(earlier named) bool { return earlier.Name == handler.tool }) {
			problem = "has a handler already, so this one would never run"
		}
		if problem != "" {
			found.Problems = append(found.Problems, named{"`" + handler.tool + "` " + problem, handler.place})
			continue
		}
		found.add(handler)
	}
	for _, handler := range tools.resultHandlers {
		found.add(handler)
	}
	for _, at := range resultPlaces {
		if !slices.ContainsFunc(tools.resultHandlers, func(handler Handler) bool { return handler.place == at }) {
			found.Problems = append(found.Problems, named{"this handler would never run; give it to `ExportTools`", at})
		}
	}
	return found
}

func (d *description) add(handler Handler) {
	d.Tools = append(d.Tools, named{handler.tool, handler.place})
	if handler.reads != nil {
		eachRead(handler.reads, nil, nil, func(path, types []string) {
			d.Reads = append(d.Reads, read{[]string{handler.tool}, path, types, handler.place})
		})
	}
}

func eachRead(shape reflect.Type, path []string, outer []reflect.Type, report func(path, types []string)) {
	shape = pointee(shape)
	isNew, types := !slices.Contains(outer, shape), jsonTypes(shape)
	switch outer = append(outer, shape); {
	case isNew && shape.Kind() == reflect.Struct && len(fieldsOf(shape)) > 0:
		for _, field := range fieldsOf(shape) {
			eachRead(field.shape, append(slices.Clip(path), field.key), outer, report)
		}
	case isNew && slices.Equal(types, []string{"array"}) && jsonTypes(shape.Elem()) != nil:
		eachRead(shape.Elem(), append(slices.Clip(path), "*"), outer, report)
	case len(path) > 0:
		report(path, types)
	}
}

// jsonTypes is nil if any may do.
func jsonTypes(shape reflect.Type) []string {
	shape = pointee(shape)
	switch kind := shape.Kind(); {
	case shape == reflect.TypeFor[Decimal](), shape == reflect.TypeFor[json.Number]():
		return []string{"number", "string"}
	case readsItself(shape), kind == reflect.Slice && shape.Elem().Kind() == reflect.Uint8:
		return nil
	case kind == reflect.Bool:
		return []string{"boolean"}
	case reflect.Int <= kind && kind <= reflect.Uintptr:
		return []string{"integer"}
	case kind == reflect.Float32, kind == reflect.Float64:
		return []string{"number"}
	case kind == reflect.String:
		return []string{"string"}
	case kind == reflect.Slice, kind == reflect.Array:
		return []string{"array"}
	case kind == reflect.Map, kind == reflect.Struct:
		return []string{"object"}
	}
	return nil
}

// field is one key of a struct, as encoding/json reads it.
type field struct {
	key        string
	index      []int
	shape      reflect.Type
	isRequired bool
}

var knownFields = map[reflect.Type][]field{}

func fieldsOf(shape reflect.Type) []field {
	if _, isKnown := knownFields[shape]; !isKnown && !readsItself(shape) {
		knownFields[shape] = findFields(shape)
	}
	return knownFields[shape]
}

func findFields(shape reflect.Type) (fields []field) {
	// An embedded struct's fields are the outer one's, unless a tag gives it a key or hides it.
	var closed [][]int
	for _, found := range reflect.VisibleFields(shape) {
		tag := found.Tag.Get("json")
		options := strings.Split(tag, ",")
		key, inner := options[0], found.Type
		isWithin := func(outer []int) bool {
			return len(found.Index) > len(outer) && slices.Equal(found.Index[:len(outer)], outer)
		}
		if slices.ContainsFunc(closed, isWithin) || (found.Anonymous && key == "" && pointee(inner).Kind() == reflect.Struct) {
			continue
		}
		if closed = append(closed, found.Index); tag == "-" || !found.IsExported() {
			continue
		}
		if key == "" {
			key = strings.ToLower(found.Name)
		}
		canBeNil := slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface}, inner.Kind())
		isOptional := canBeNil || slices.Contains(options[1:], "omitempty") || slices.Contains(options[1:], "omitzero")
		if slices.Contains(options[1:], "string") {
			inner = reflect.TypeFor[string]()
		}
		fields = append(fields, field{key, found.Index, inner, !isOptional})
	}
	return fields
}

func readsItself(shape reflect.Type) bool {
	pointer := reflect.PointerTo(shape)
	return pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) ||
		pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func pointee(shape reflect.Type) reflect.Type {
	for shape.Kind() == reflect.Pointer {
		shape = shape.Elem()
	}
	return shape
}

// expected names a type for an error.
func expected(shape reflect.Type) string {
	if types := jsonTypes(shape); types != nil {
		return fmt.Sprintf("a JSON %s (%s)", types[0], shape)
	}
	return shape.String()
}

// explain words an error of encoding/json by key, and not by Go's names.
func explain(err error, shape reflect.Type) error {
	var mismatch *json.UnmarshalTypeError
	if !errors.As(err, &mismatch) || mismatch.Field == "" {
		return err
	}
	path, keys := strings.Split(mismatch.Field, "."), keysOf(shape, nil, nil)
	for index, name := range path {
		if !slices.Contains(keys, name) {
			path[index] = strings.ToLower(name)
		}
	}
	return fmt.Errorf("`%s`: expected %s, found %s", strings.Join(path, "."), expected(mismatch.Type), mismatch.Value)
}
