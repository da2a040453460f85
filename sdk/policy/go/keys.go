package lockgate

import (
	"errors"
	"reflect"
	"slices"
	"strings"
)

// keysOf adds the keys of every struct within shape. It is inside each of outer already.
func keysOf(shape reflect.Type, outer []reflect.Type, keys []string) []string {
	if slices.Contains(outer, shape) {
		return keys
	}
	outer = append(outer, shape)
	switch shape.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return keysOf(shape.Elem(), outer, keys)
	case reflect.Struct:
		for index := range shape.NumField() {
			field := shape.Field(index)
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if key == "" {
				key = strings.ToLower(field.Name)
			}
			keys = keysOf(field.Type, outer, append(keys, key))
		}
	}
	return keys
}

// refuseLookalikeKeys reads the host's JSON, which is compact and has one spelling for each key.
func refuseLookalikeKeys(text []byte, keys []string) error {
	for at := 0; at < len(text); at++ {
		if text[at] != '"' {
			continue
		}
		start := at + 1
		for at++; text[at] != '"'; at++ {
			if text[at] == '\\' {
				at++
			}
		}
		if at+1 == len(text) || text[at+1] != ':' {
			continue
		}
		found := string(text[start:at])
		isLike := func(key string) bool { return strings.EqualFold(key, found) }
		if !slices.Contains(keys, found) && slices.ContainsFunc(keys, isLike) {
			return errors.New("the key `" + found + "` differs only in case from one that the policy reads")
		}
	}
	return nil
}
