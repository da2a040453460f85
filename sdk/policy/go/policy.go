// Package lockgate is for writing a Lockgate policy in Go.
//
// A policy is a struct, filled from its JSON settings, and a handler for each tool. Register them
// in an init function with [ExportTools]. An error or a panic denies the call, or withholds the
// result that an [OnResult] handler was screening.
package lockgate

import (
	"bytes"
	"encoding/json"
	"reflect"
)

// Policy evaluates one call. Nothing in memory survives to the next: use a [Counter].
type Policy interface {
	Evaluate(call Call, context Context) (Verdict, error)
}

var (
	exported         Policy
	exportedSettings any
)

// Export makes policy, a pointer, the one that this module exports. What it holds already are its
// default settings. Unlike [ExportTools], it declares nothing of what the policy reads.
func Export(policy Policy) {
	exported, exportedSettings = policy, policy
}

// Call is a tool call that has passed every native stage, its tool's schema included.
type Call struct {
	Tool string
	// ArgumentsJSON has sorted keys and exact numbers.
	ArgumentsJSON []byte
}

// Arguments reads a call's arguments into a struct. Name only the fields that you need.
//
// A field's key is its json tag, or else its name in lower case. Unlike encoding/json, this refuses
// a key that differs from one only in case: the policy would see a value that the tool ignores.
func Arguments[T any](call Call) (T, error) {
	return unmarshal[T](call.ArgumentsJSON)
}

// Decode reads a row, a result or an earlier call's JSON, as [On] reads arguments. So a missing key
// is an error, unless its field can be nil or is tagged omitempty.
func Decode[T any](text json.RawMessage) (value T, err error) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, text); err != nil {
		return value, err
	}
	return unmarshalRequired[T](compact.Bytes())
}

func unmarshalRequired[T any](text []byte) (T, error) {
	value, err := unmarshal[T](text)
	if err == nil {
		err = requireFields(reflect.ValueOf(value), text, "")
	}
	return value, err
}

func unmarshal[T any](text []byte) (value T, err error) {
	if err := refuseLookalikeKeys(text, keysOf(reflect.TypeFor[T](), nil, nil)); err != nil {
		return value, err
	}
	err = json.Unmarshal(text, &value)
	return value, explain(err, reflect.TypeFor[T]())
}

func readSettings(settings []byte) error {
	settings = bytes.TrimSpace(bytes.TrimPrefix(settings, []byte("\ufeff")))
	if len(settings) == 0 {
		return nil
	}
	if err := json.Unmarshal(settings, new(json.RawMessage)); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(settings))
	decoder.DisallowUnknownFields()
	return explain(decoder.Decode(exportedSettings), reflect.TypeOf(exportedSettings))
}
