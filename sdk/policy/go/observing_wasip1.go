package lockgate

// This file joins a Policy to what the observing-policy world adds: tables, history and results.

import (
	"encoding/json"
	"errors"
	"fmt"
	"unsafe"
)

//go:wasmexport needs
func needs() unsafe.Pointer {
	text, _ := json.Marshal(needsOf(exported))
	result[0], result[1] = lend(string(text))
	return unsafe.Pointer(&result)
}

//go:wasmexport screen-result
func screenResult(tool, toolLength, arguments, argumentsLength uint32) unsafe.Pointer {
	holdClock()
	call := Call{string(span{tool, toolLength}.bytes()), span{arguments, argumentsLength}.bytes()}
	tools, _ := exported.(toolPolicy)
	verdict, err := guarded(func() (Verdict, error) { return tools.screenResult(call, hostResult{}, host{}) })
	if err != nil {
		// The error may quote the result, and the agent reads the reason.
		fmt.Println(err)
		verdict = Deny("policy_failed", "the policy failed while screening the result")
	}
	return lower(verdict)
}

func (host) GiveBackOnFailure(counter Counter) {
	key, length := lend(counter.Key)
	giveBackOnFailure(uint32(counter.Scope), key, length)
}

func (host) Lookup(table, key string) (json.RawMessage, bool) {
	name, length := lend(table)
	text, size := lend(key)
	lookup(name, length, text, size, unsafe.Pointer(&returned))
	if returned[0]&0xff == 0 {
		return nil, false
	}
	return span{returned[1], returned[2]}.bytes(), true
}

func (host) History(query HistoryQuery) (EarlierCalls, error) {
	text, err := query.encode()
	if err != nil {
		return EarlierCalls{}, miss(err)
	}
	return askHistory[EarlierCalls](string(text), func(at, length uint32, to unsafe.Pointer) { history(at, length, to) })
}

func (host) Origin(value string) (Provenance, error) {
	return askHistory[Provenance](value, func(at, length uint32, to unsafe.Pointer) { origin(at, length, to) })
}

func (host) OriginsIn(text string) ([]Provenance, error) {
	return askHistory[[]Provenance](text, func(at, length uint32, to unsafe.Pointer) { originsIn(at, length, to) })
}

func (host) PrivateValues(text string) ([]ResultField, error) {
	return askHistory[[]ResultField](text, func(at, length uint32, to unsafe.Pointer) { privateValues(at, length, to) })
}

func askHistory[T any](question string, ask func(at, length uint32, to unsafe.Pointer)) (found T, err error) {
	if !declared.History {
		return found, miss(errors.New("the policy reads the run's history, so call `lockgate.UseHistory()` from init"))
	}
	at, length := lend(question)
	err = json.Unmarshal(answer(func(to unsafe.Pointer) { ask(at, length, to) }).bytes(), &found)
	return found, miss(err)
}

type hostResult struct{}

func (hostResult) JSON() json.RawMessage {
	return answer(func(to unsafe.Pointer) { resultValue(to) }).bytes()
}

func (hostResult) Failed() bool { return resultFailed() != 0 }

func (hostResult) Count(selector Selector) int { return int(countInResult(lendSelector(selector))) }

func (hostResult) Redact(selector Selector, code string) {
	at, length := lendSelector(selector)
	text, size := lend(code)
	redact(at, length, text, size)
}

func lendSelector(selector Selector) (address, length uint32) {
	text, _ := json.Marshal(selector)
	return lend(string(text))
}

//go:wasmimport lockgate:policy/context@1.0.0 lookup
func lookup(table, length, key, size uint32, to unsafe.Pointer)

//go:wasmimport lockgate:policy/context@1.0.0 give-back-on-failure
func giveBackOnFailure(scope, key, length uint32)

//go:wasmimport lockgate:policy/context@1.0.0 history
func history(query, length uint32, to unsafe.Pointer)

//go:wasmimport lockgate:policy/context@1.0.0 origin
func origin(value, length uint32, to unsafe.Pointer)

//go:wasmimport lockgate:policy/context@1.0.0 origins-in
func originsIn(text, length uint32, to unsafe.Pointer)

//go:wasmimport lockgate:policy/context@1.0.0 private-values
func privateValues(text, length uint32, to unsafe.Pointer)

//go:wasmimport lockgate:policy/context@1.0.0 result-value
func resultValue(to unsafe.Pointer)

//go:wasmimport lockgate:policy/context@1.0.0 result-failed
func resultFailed() uint32

//go:wasmimport lockgate:policy/context@1.0.0 count-in-result
func countInResult(selector, length uint32) uint32

//go:wasmimport lockgate:policy/context@1.0.0 redact
func redact(selector, length, code, size uint32)
