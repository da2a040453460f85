package lockgate

import (
	"encoding/json"
	"strings"
	"time"
)

// Context is what the host knows about the call being evaluated.
type Context interface {
	// Attributes are values frozen into the run.
	Attributes() map[string]string
	// Now is when the gate received the call.
	Now() time.Time
	// LocalTime is Now in an IANA zone such as "Europe/Berlin", with the offset that the zone has then.
	LocalTime(zone string) (time.Time, error)
	// TrustTier is "standard" or "read_only".
	TrustTier() string
	// Autonomous reports whether the run has nobody to approve its calls.
	Autonomous() bool
	// Confined reports whether the operating system confines this call's commands.
	Confined() bool
	// ToolIsReadOnly reports whether the operator declared that the tool only reads.
	ToolIsReadOnly() bool
	// ToolDeclaration is all that the operator declared of the tool.
	ToolDeclaration() (map[string]any, error)
	// HasAgent reports whether the run has an agent, and so has Permissions.
	HasAgent() bool
	// Permissions is what the run holds, and what it has really done. In a run with no agent it
	// returns an error, and the call is denied even if the policy drops that.
	Permissions() (Permissions, error)
	// Facts are the commands, paths and URLs of the call.
	Facts() (Facts, error)
	// MatchPaths holds each of the facts' paths against a pattern.
	MatchPaths(pattern string) []Match
	// Total is the total before this call.
	Total(counter Counter) uint64
	// Add adds if, and only if, the call ends up allowed.
	Add(counter Counter, amount uint64)
	// TotalDecimal is Total with the fractions that AddDecimal added.
	TotalDecimal(counter Counter) Decimal
	// AddDecimal is Add, exact to 18 places. It panics on a negative amount.
	AddDecimal(counter Counter, amount Decimal)
	// GiveBackOnFailure has what this evaluation adds to the counter given back if the call provably fails.
	GiveBackOnFailure(counter Counter)
	// Lookup finds the value of a key, for [Decode]. A table that is missing, too old or not declared
	// denies the call.
	Lookup(table, key string) (value json.RawMessage, found bool)
	// History finds this run's earlier calls. It and the next three need [UseHistory]. If one returns
	// an error, the call is denied even if the policy drops that.
	History(query HistoryQuery) (EarlierCalls, error)
	// Origin says where a whole value came from. A card shows each answer.
	Origin(value string) (Provenance, error)
	// OriginsIn gives the origin of each email address, link and account number in a text.
	OriginsIn(text string) ([]Provenance, error)
	// PrivateValues lists the fields declared private whose values a text or JSON carries.
	PrivateValues(text string) ([]ResultField, error)
}

// Permissions is where a run stands before this call.
type Permissions struct {
	// Held and Used are the permissions that it holds and has used. Required are those of this call's tool.
	Held, Used, Required []string
	// Marks are those that it holds, and Exercised those that it has really exercised so far.
	Marks, Exercised []string
}

// Counter names a total that the host keeps.
type Counter struct {
	Scope Scope
	Key   string
	// Keep lets the host forget the total this long after its last addition. Zero is for ever.
	Keep time.Duration
}

// Scope says how far a counter reaches.
type Scope uint32

const (
	// Run counts within one run.
	Run Scope = iota
	// Tenant counts across runs, and across versions of the bundle.
	Tenant
)

// Match says how a path, which may be a glob or a tree, stands to a pattern. Allow on Always, and
// deny on anything but Never.
type Match uint8

// The three answers.
const (
	Never Match = iota
	Maybe
	Always
)

// Facts say what a call touches, by its tool's declaration.
type Facts struct {
	Commands []Command
	Paths    []Path
	URLs     []URL
	Effects  []string
	// Opaque, unless it is empty, says why the call may do more than the rest says.
	Opaque string
	// Home is the home directory, if some path is outside the workspace.
	Home string
}

// Command is one simple command.
type Command struct {
	Name                                string
	Words, Flags, Operands, Directories []string
	Variables                           []struct{ Name, Value string }
	Redirects                           []struct{ Operator, Target string }
	Effects, Upstream                   []string
	Opaque                              bool
	// Obeys lists the directories whose files could make it do more than its effects say.
	Obeys []string
	// Signature, unless it is empty, says what it does without what it does it to: "gh pr view".
	Signature string
}

// Path is one path that a call names. Command is an index into [Facts.Commands].
type Path struct {
	Path, Access                                  string
	Through                                       []string
	Glob, Recursive, Workspace, Secret, Protected bool
	Command                                       *int
	// Listed is set if only its name or size is looked at, and not what is in it.
	Listed bool
	// Root is set for the root of the workspace or of a worktree, or a glob of all that is in one.
	Root bool
}

// URL is one URL that a call names.
type URL struct {
	URL, Scheme, Host, Path string
	Port, Command           *int
}

// IsWithin reports whether the host is domain or beneath it, compared by label.
func (u URL) IsWithin(domain string) bool {
	return strings.HasSuffix("."+u.Host, "."+strings.TrimSuffix(strings.ToLower(domain), "."))
}
