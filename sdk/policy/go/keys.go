package lockgate

import (
	"fmt"
	"strings"
)

// refuseLookalikeKeys reads the host's JSON, which is compact and has one spelling for each key.
func refuseLookalikeKeys(text []byte) error {
	var open []map[string]bool
	for at := 0; at < len(text); at++ {
		switch text[at] {
		case '{':
			open = append(open, map[string]bool{})
		case '}':
			open = open[:len(open)-1]
		case '"':
			start := at + 1
			for at++; text[at] != '"'; at++ {
				if text[at] == '\\' {
					at++
				}
			}
			if at+1 == len(text) || text[at+1] != ':' {
				continue
			}
			key := strings.ToLower(strings.ToUpper(string(text[start:at])))
			if open[len(open)-1][key] {
				return fmt.Errorf("the arguments have two keys like %.64q", key)
			}
			open[len(open)-1][key] = true
		}
	}
	return nil
}
