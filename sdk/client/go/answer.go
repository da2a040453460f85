package lockgate

import (
	"bytes"
	"encoding/json"
)

// decode reads an answer that must have the named fields: Go would take a missing one for its zero value.
func decode[T any](text []byte, required ...string) (*T, error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(text, &fields) != nil {
		return nil, malformed()
	}
	for _, name := range required {
		if value, has := fields[name]; !has || string(value) == "null" {
			return nil, malformed()
		}
	}
	answer := new(T)
	if unmarshalExactly(text, answer) != nil {
		return nil, malformed()
	}
	return answer, nil
}

// unmarshalExactly keeps a number in an `any` as a [json.Number], where a float64 would round it.
func unmarshalExactly(text []byte, value any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(value)
}
