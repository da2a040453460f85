package lockgate

// policyNeeds is the answer of the needs export.
type policyNeeds struct {
	History   bool       `json:"history,omitempty"`
	Results   []string   `json:"results,omitempty"`
	Tables    []string   `json:"tables,omitempty"`
	Selectors []Selector `json:"selectors,omitempty"`
}

var (
	declared policyNeeds
	// The host asks once, after the policy is configured.
	isConfigured bool
)

// UseHistory has runs keep their history, which [Context.History] and the questions of origin read.
// Call it from an init function.
func UseHistory() {
	refuseIfConfigured("UseHistory")
	declared.History = true
}

// UseTable has the bundle refused, before any call, unless it declares this table.
func UseTable(name string) {
	refuseIfConfigured("UseTable")
	declared.Tables = append(declared.Tables, name)
}

// UseSelector has the bundle refused, before any call, if the selector is wrong.
func UseSelector(selector Selector) {
	refuseIfConfigured("UseSelector")
	declared.Selectors = append(declared.Selectors, selector)
}

func refuseIfConfigured(function string) {
	if isConfigured {
		panic("call `lockgate." + function + "` from an init function, not from a handler")
	}
}

func needsOf(policy Policy) policyNeeds {
	found := declared
	tools, _ := policy.(toolPolicy)
	for _, handler := range tools.resultHandlers {
		found.Results = append(found.Results, handler.tool)
	}
	return found
}
