package lockgate

// This file joins a Policy to the lockgate:policy world, by the component model's canonical ABI.

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"
	"unsafe"
)

const messageBytesMax = 16 << 10

// span is a string or a list: an address and a length.
type span struct{ address, length uint32 }

var (
	// What the host was given or has written must outlive the collector.
	kept = map[uint32][]byte{}
	// An export's result.
	result [10]uint32
)

// holdClock stops the runtime from asking the host for the time, which realloc may not do.
//
//go:wasmimport wasi_snapshot_preview1 lockgate_hold_clock
func holdClock()

func init() { holdClock() }

//go:wasmexport cabi_realloc
func realloc(old, oldSize, _, size uint32) uint32 {
	// Whole words, for their alignment.
	words := make([]uint64, size/8+1)
	block := unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), size+1)
	copy(block, span{old, oldSize}.bytes())
	address := uint32(uintptr(unsafe.Pointer(&block[0])))
	kept[address] = block
	return address
}

func (s span) bytes() []byte {
	return kept[s.address][:s.length]
}

func lend(text string) (address, length uint32) {
	text = strings.ToValidUTF8(text, "")
	length = uint32(len(text))
	address = realloc(0, 0, 1, length)
	copy(kept[address], text)
	return address, length
}

func lendAll(texts []string) (address, count uint32) {
	count = uint32(len(texts))
	address = realloc(0, 0, 4, 8*count)
	for index, text := range texts {
		at, length := lend(text)
		binary.LittleEndian.PutUint32(kept[address][8*index:], at)
		binary.LittleEndian.PutUint32(kept[address][8*index+4:], length)
	}
	return address, count
}

//go:wasmexport configure
func configure(address, length uint32) unsafe.Pointer {
	err := errors.New("call lockgate.ExportTools or lockgate.Export from an init function")
	if exported != nil {
		err = readSettings(span{address, length}.bytes())
	}
	isConfigured = true
	if err != nil {
		result[0] = 1
		result[1], result[2] = lend(err.Error())
	}
	return unsafe.Pointer(&result)
}

//go:wasmexport describe
func describe(_, _ uint32) unsafe.Pointer {
	text, _ := json.Marshal(describePolicy(exported))
	result[0], result[1] = lend(string(text))
	return unsafe.Pointer(&result)
}

//go:wasmexport evaluate
func evaluate(tool, toolLength, arguments, argumentsLength uint32) unsafe.Pointer {
	holdClock()
	call := Call{string(span{tool, toolLength}.bytes()), span{arguments, argumentsLength}.bytes()}
	verdict, err := guarded(func() (Verdict, error) { return exported.Evaluate(call, host{}) })
	if err != nil {
		verdict = Deny("policy_failed", err.Error())
	}
	return lower(verdict)
}

func lower(verdict Verdict) unsafe.Pointer {
	if verdict.kind == asks {
		requireApprovers(verdict.approvers)
		if verdict.remember != nil {
			rememberAs(lendAll(*verdict.remember))
		}
	}
	result = [10]uint32{0: uint32(verdict.kind - allows), 5: bit(verdict.auto), 9: bit(verdict.lenient)}
	result[1], result[2] = lend(verdict.code)
	result[3], result[4] = lend(verdict.message[:min(len(verdict.message), messageBytesMax)])
	if verdict.group != nil {
		result[6] = 1
		result[7], result[8] = lend(*verdict.group)
	}
	return unsafe.Pointer(&result)
}

//go:wasmimport lockgate:policy/context@1.0.0 require-approvers
func requireApprovers(count uint32)

//go:wasmimport lockgate:policy/context@1.0.0 remember-as
func rememberAs(rules, count uint32)

// guarded makes an error of a panic, of a dropped error and of a missing verdict.
func guarded(decide func() (Verdict, error)) (verdict Verdict, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			debug.PrintStack()
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	verdict, err = decide()
	if err == nil {
		err = missed
	}
	if err == nil && verdict.kind == unset {
		err = errors.New("the policy gave no verdict")
	}
	return verdict, err
}

func bit(set bool) uint32 {
	if set {
		return 1
	}
	return 0
}

type host struct{}

// returned is where an import writes its result. The stack can move while the host allocates.
var returned [4]uint32

func answer(call func(unsafe.Pointer)) span {
	call(unsafe.Pointer(&returned))
	return span{returned[0], returned[1]}
}

func (host) Attributes() map[string]string {
	list := answer(func(to unsafe.Pointer) { attributeNames(to) })
	attributes := make(map[string]string, list.length)
	for _, name := range unsafe.Slice((*span)(unsafe.Pointer(unsafe.SliceData(kept[list.address]))), list.length) {
		attribute(name.address, name.length, unsafe.Pointer(&returned))
		attributes[string(name.bytes())] = string(span{returned[1], returned[2]}.bytes())
	}
	return attributes
}

func (host) Now() time.Time       { return time.UnixMilli(int64(now())).UTC() }
func (host) Autonomous() bool     { return autonomous() != 0 }
func (host) Confined() bool       { return confined() != 0 }
func (host) ToolIsReadOnly() bool { return toolIsReadOnly() != 0 }

func (h host) LocalTime(zone string) (time.Time, error) {
	name, length := lend(zone)
	zoneOffset(name, length, h.Now().Unix(), unsafe.Pointer(&returned))
	if returned[0]&0xff == 0 {
		return time.Time{}, errors.New("there is no time zone `" + zone + "`")
	}
	abbreviation := string(span{returned[2], returned[3]}.bytes())
	return h.Now().In(time.FixedZone(abbreviation, int(int32(returned[1])))), nil
}

func (host) TrustTier() string {
	return string(answer(func(to unsafe.Pointer) { trustTier(to) }).bytes())
}

func (host) ToolDeclaration() (found map[string]any, err error) {
	err = json.Unmarshal(answer(func(to unsafe.Pointer) { toolDeclaration(to) }).bytes(), &found)
	return found, err
}

// missed keeps a policy that drops an error from allowing on an empty answer.
var missed error

func miss(err error) error {
	if err != nil {
		missed = err
	}
	return err
}

func (host) HasAgent() bool { return hasAgent() != 0 }

func (host) Permissions() (found Permissions, err error) {
	if hasAgent() == 0 {
		return found, miss(errors.New("the policy reads the run's permissions, but the run has no agent"))
	}
	err = json.Unmarshal(answer(func(to unsafe.Pointer) { permissions(to) }).bytes(), &found)
	return found, err
}

func (host) Facts() (found Facts, err error) {
	err = json.Unmarshal(answer(func(to unsafe.Pointer) { facts(to) }).bytes(), &found)
	return found, err
}

func (host) MatchPaths(pattern string) (matches []Match) {
	address, length := lend(pattern)
	for _, found := range answer(func(to unsafe.Pointer) { matchPaths(address, length, to) }).bytes() {
		matches = append(matches, Match(found))
	}
	return matches
}

func (host) Total(counter Counter) uint64 {
	key, length := lend(counter.Key)
	return total(uint32(counter.Scope), key, length)
}

func (host) Add(counter Counter, amount uint64) {
	key, length := lend(counter.Key)
	add(uint32(counter.Scope), key, length, amount, bit(counter.Keep > 0), counter.keepSeconds())
}

func (host) TotalDecimal(counter Counter) Decimal {
	key, length := lend(counter.Key)
	text := answer(func(to unsafe.Pointer) { totalDecimal(uint32(counter.Scope), key, length, to) })
	return MustDecimal(string(text.bytes()))
}

func (host) AddDecimal(counter Counter, amount Decimal) {
	if amount.LessThan(Decimal{}) {
		panic("a counter can only grow, so " + amount.String() + " cannot be added")
	}
	key, length := lend(counter.Key)
	text, size := lend(amount.String())
	addDecimal(uint32(counter.Scope), key, length, text, size, bit(counter.Keep > 0), counter.keepSeconds())
}

func (c Counter) keepSeconds() uint64 { return uint64((c.Keep + time.Second - 1) / time.Second) }

//go:wasmimport lockgate:policy/context@1.0.0 attribute
func attribute(name, length uint32, to unsafe.Pointer)

//go:wasmimport lockgate:policy/context@1.0.0 attribute-names
func attributeNames(to unsafe.Pointer)

//go:wasmimport lockgate:policy/context@1.0.0 now
func now() uint64

//go:wasmimport lockgate:policy/context@1.0.0 total
func total(scope, key, length uint32) uint64

//go:wasmimport lockgate:policy/context@1.0.0 add
func add(scope, key, length uint32, amount uint64, expires uint32, seconds uint64)

//go:wasmimport lockgate:policy/context@1.0.0 total-decimal
func totalDecimal(scope, key, length uint32, to unsafe.Pointer)

//go:wasmimport lockgate:policy/context@1.0.0 add-decimal
func addDecimal(scope, key, length, amount, size, expires uint32, seconds uint64)

//go:wasmimport lockgate:policy/context@1.0.0 zone-offset
func zoneOffset(zone, length uint32, seconds int64, to unsafe.Pointer)

//go:wasmimport lockgate:policy/context@1.0.0 has-agent
func hasAgent() uint32

//go:wasmimport lockgate:policy/context@1.0.0 trust-tier
func trustTier(to unsafe.Pointer)

//go:wasmimport lockgate:policy/context@1.0.0 tool-declaration
func toolDeclaration(to unsafe.Pointer)

//go:wasmimport lockgate:policy/context@1.0.0 permissions
func permissions(to unsafe.Pointer)

//go:wasmimport lockgate:policy/context@1.0.0 autonomous
func autonomous() uint32

//go:wasmimport lockgate:policy/context@1.0.0 confined
func confined() uint32

//go:wasmimport lockgate:policy/context@1.0.0 tool-is-read-only
func toolIsReadOnly() uint32

//go:wasmimport lockgate:policy/context@1.0.0 facts
func facts(to unsafe.Pointer)

//go:wasmimport lockgate:policy/context@1.0.0 match-paths
func matchPaths(pattern, length uint32, to unsafe.Pointer)
