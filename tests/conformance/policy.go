package main

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	lockgate "policy/sdk"
)

type conformance struct {
	Greeting string
	Fee      lockgate.Decimal
	Pattern  pattern
}

type pattern string

// Only settings with a pattern opt in, so that one module also shows what forgetting does.
func (p *pattern) UnmarshalText(text []byte) error {
	*p = pattern(text)
	lockgate.UseHistory()
	lockgate.UseTable("payees")
	lockgate.UseSelector(lockgate.Selector{Pattern: string(text)})
	return nil
}

type payee struct {
	Status string
	Limit  lockgate.Decimal
}

type bill struct{ Total lockgate.Decimal }

type search struct {
	Text   string
	Amount lockgate.Decimal
}

type payment struct{ Amount lockgate.Decimal }

var calls int

func saw(format string, parts ...any) (lockgate.Verdict, error) {
	return lockgate.Deny("saw", "["+fmt.Sprintf(format, parts...)+"]"), nil
}

func (c *conformance) pay(given payment, _ lockgate.Context) (lockgate.Verdict, error) {
	return saw("%s|%t", given.Amount.Add(c.Fee), given.Amount.GreaterThan(c.Fee))
}

func spend(given payment, context lockgate.Context) (lockgate.Verdict, error) {
	spent := lockgate.Counter{Scope: lockgate.Run, Key: "spent"}
	total := context.TotalDecimal(spent)
	if total.Add(given.Amount).GreaterThan(lockgate.DecimalOf(100)) {
		return saw("%s", total)
	}
	context.AddDecimal(spent, given.Amount)
	return lockgate.Allow(), nil
}

func local(given struct{ Zone string }, context lockgate.Context) (lockgate.Verdict, error) {
	now, err := context.LocalTime(given.Zone)
	if err != nil || now.Hour() == 12 {
		return lockgate.Allow(), err
	}
	return saw("%s|%d|%d|%d", now.Format(time.DateOnly), now.Hour(), now.Minute(), (now.Weekday()+6)%7+1)
}

func order(given struct{ Items []struct{ Count int } }, _ lockgate.Context) (lockgate.Verdict, error) {
	count := 0
	for _, item := range given.Items {
		count += item.Count
	}
	if count > 2 {
		return saw("%d", count)
	}
	return lockgate.Allow(), nil
}

func (c *conformance) earlier(given search, context lockgate.Context) (lockgate.Verdict, error) {
	found, _ := context.History(lockgate.HistoryQuery{
		Tools:     []string{"fetch*"},
		Outcomes:  []lockgate.Outcome{lockgate.Succeeded},
		Arguments: map[string]any{"text": given.Text},
		Result:    map[string]any{"total": given.Amount},
		Within:    time.Minute,
		Limit:     1,
	})
	if found.Count == 0 {
		return saw("none")
	}
	last := found.Calls[0]
	result, err := lockgate.Decode[bill](last.Result)
	if err != nil {
		return lockgate.Verdict{}, err
	}
	total := result.Total.Add(c.Fee)
	return saw("%d|%d|%s|%s|%d|%s", found.Count, len(found.Calls), last.Tool, last.Outcome, last.AtMilli, total)
}

func cards(_ struct{}, result lockgate.Result, _ lockgate.Context) (lockgate.ResultVerdict, error) {
	result.Redact(lockgate.Selector{Detector: lockgate.CardNumber}, "card")
	return lockgate.PassResult(), nil
}

func (c *conformance) screenCase(given struct{ Text string }, result lockgate.Result, _ lockgate.Context) (lockgate.ResultVerdict, error) {
	switch given.Text {
	case "fields":
		result.Redact(lockgate.Selector{Field: "cvv"}, "cvv")
		result.Redact(lockgate.Selector{Field: "notes", Pattern: string(c.Pattern)}, "phone")
		return lockgate.PassResult(), nil
	case "show":
		value, err := lockgate.Decode[bill](result.JSON())
		accounts := result.Count(lockgate.Selector{Detector: lockgate.IBAN})
		return lockgate.Withhold("saw", fmt.Sprintf("[%s|%t|%d]", value.Total.Add(c.Fee), result.Failed(), accounts)), err
	case "nothing":
		return lockgate.ResultVerdict{}, nil
	}
	panic(string(result.JSON()))
}

func places(fields []lockgate.ResultField) (listed string) {
	for _, found := range fields {
		listed += found.Tool + "." + found.Field + ";"
	}
	return listed
}

func (c *conformance) Evaluate(call lockgate.Call, context lockgate.Context) (lockgate.Verdict, error) {
	calls++
	given, err := lockgate.Arguments[struct {
		Text  string
		Value int64
	}](call)
	if err != nil {
		return lockgate.Verdict{}, err
	}
	switch call.Tool {
	case "run":
		listed, attributes := "", context.Attributes()
		for _, name := range slices.Sorted(maps.Keys(attributes)) {
			listed += name + "=" + attributes[name] + ";"
		}
		now := context.Now().UnixMilli()
		return saw("%s|%d|%s|%t|%t", listed, now, context.TrustTier(), context.Autonomous(), context.ToolIsReadOnly())
	case "declared":
		declaration, _ := context.ToolDeclaration()
		return saw("%s|%t", declaration["requires"].([]any)[0], context.HasAgent())
	case "permissions":
		if permissions, _ := context.Permissions(); len(permissions.Held) > 0 {
			return saw("%s|%t", permissions.Held[0], context.HasAgent())
		}
		return lockgate.Allow(), nil
	case "facts":
		facts, _ := context.Facts()
		matches := ""
		for _, found := range context.MatchPaths("src/") {
			matches += []string{"never,", "maybe,", "always,"}[found]
		}
		name, host, path := facts.Commands[0].Name, facts.URLs[0].Host, facts.Paths[1].Path
		return saw("%s|%s|%s|%s|%t", name, host, path, matches, context.ToolIsReadOnly())
	case "confinement":
		facts, _ := context.Facts()
		return saw("%t|%t|%t", context.Confined(), facts.Paths[0].Listed, facts.Paths[1].Listed)
	case "count":
		run := lockgate.Counter{Scope: lockgate.Run, Key: "k"}
		tenant := lockgate.Counter{Scope: lockgate.Tenant, Key: "k", Keep: time.Minute}
		if context.Total(run) == 2 {
			return saw("%d|%d", context.Total(run), context.Total(tenant))
		}
		context.Add(run, 1)
		context.Add(tenant, 5)
		return lockgate.Allow(), nil
	case "row", "small":
		row, found := context.Lookup("payees", given.Text)
		if !found {
			return saw("absent")
		}
		value, err := lockgate.Decode[payee](row)
		if err != nil || (call.Tool == "small" && value.Limit.LessThan(lockgate.DecimalOf(10))) {
			return lockgate.Allow(), err
		}
		return saw("%s|%s", value.Status, value.Limit.Add(c.Fee))
	case "listed":
		if _, found := context.Lookup("payees", given.Text); found {
			return saw("listed")
		}
		return lockgate.Allow(), nil
	case "reserve":
		held := lockgate.Counter{Scope: lockgate.Run, Key: "held"}
		tried := lockgate.Counter{Scope: lockgate.Run, Key: "tried"}
		if context.Total(held) > 0 {
			return saw("%d|%d", context.Total(held), context.Total(tried))
		}
		context.Add(held, 1)
		context.Add(tried, 1)
		context.GiveBackOnFailure(held)
		return lockgate.Allow(), nil
	case "fetch_case", "fetch_mail":
		return lockgate.Allow(), nil
	case "recent":
		recent, _ := context.History(lockgate.HistoryQuery{WithoutResults: true})
		return saw("%d|%t", recent.Count, recent.Calls[0].Result != nil)
	case "secrets":
		secret := map[string]any{"label": "secret"}
		labelled, _ := context.History(lockgate.HistoryQuery{Result: secret})
		wider, _ := context.History(lockgate.HistoryQuery{Result: secret, OrWithoutFields: true})
		return saw("%d|%d", labelled.Count, wider.Count)
	case "origin":
		found, _ := context.Origin(given.Text)
		return saw("%s|%s", found.Origin, places(found.Sources))
	case "origins":
		all, _ := context.OriginsIn(given.Text)
		listed := ""
		for _, found := range all {
			listed += fmt.Sprintf("%s=%s;", found.Value, found.Origin)
		}
		return saw("%s", listed)
	case "private":
		fields, _ := context.PrivateValues(given.Text)
		return saw("%s", places(fields))
	case "echo":
		return saw("%s|%s", c.Greeting, given.Text)
	case "size":
		return saw("%d", len(given.Text))
	case "integer":
		return saw("%d", given.Value-1)
	case "global":
		if calls > 1 {
			return saw("a global survived")
		}
		return lockgate.Allow(), nil
	case "ask":
		if given.Text == "group" {
			return lockgate.Ask("for_group", "").Group("ops").Approvers(16), nil
		}
		if given.Text == "crowd" {
			return lockgate.Ask("many", "").Approvers(17), nil
		}
		return lockgate.Ask("for_judge", "").Auto().OrAllow(), nil
	case "remember":
		return lockgate.Ask("offers", "").Remember("gh pr view", given.Text), nil
	case "wasi":
		fmt.Println("printed é")
		if _, err := os.Stat("/etc"); err == nil {
			return saw("a file")
		}
		return saw("%d|%s", time.Now().Unix(), rand.Text())
	}
	panic("thrown on purpose")
}

func init() {
	policy := &conformance{}
	lockgate.ExportTools(policy,
		lockgate.On("pay", policy.pay),
		lockgate.On("spend", spend),
		lockgate.On("local", local),
		lockgate.On("order", order),
		lockgate.On("earlier", policy.earlier),
		lockgate.OnResult("fetch*", cards),
		lockgate.OnResult("fetch_case", policy.screenCase),
	)
}

func main() {}
