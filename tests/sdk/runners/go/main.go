// Carries out one order with the Go client. See tests/sdk/runner.py for the protocol.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"reflect"
	"strings"
	"syscall"
	"time"

	"lockgate"
)

type object = map[string]any

type script struct {
	Returns  any
	Fails    string
	Declines string
}

var order struct {
	Op, URL, Token, Run string
	Request             json.RawMessage
	Tool                script
	Tamper              object
	WaitMs              time.Duration `json:"wait_ms"`
	TimeoutMs           time.Duration `json:"timeout_ms"`
	RetryForMs          time.Duration `json:"retry_for_ms"`
	CAFile              string        `json:"ca_file"`
	AllowPlainHTTP      bool          `json:"allow_plain_http"`
}

func main() {
	must(json.NewDecoder(os.Stdin).Decode(&order))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if value, err := carryOut(ctx); err != nil {
		say(describe(err))
	} else {
		say(object{"value": value})
	}
}

func carryOut(ctx context.Context) (any, error) {
	options := []lockgate.Option{
		lockgate.WithTimeout(order.TimeoutMs * time.Millisecond),
		lockgate.WithRetryFor(order.RetryForMs * time.Millisecond),
		lockgate.WithCAFile(order.CAFile),
	}
	if order.AllowPlainHTTP {
		options = append(options, lockgate.WithPlainHTTP())
	}
	client := lockgate.NewClient(order.URL, order.Token, options...)
	run := lockgate.OpenRun(order.URL, order.Run, order.Token, options...)
	wait := order.WaitMs * time.Millisecond

	switch order.Op {
	case "create_run":
		return client.CreateRun(ctx, request[lockgate.NewRun]())
	case "post_intent":
		return client.PostIntent(ctx, run.ID(), request[lockgate.Intent]())
	case "interrupt":
		return client.Interrupt(ctx, run.ID(), request[lockgate.Interrupt]())
	case "end_run":
		return nil, client.EndRun(ctx, run.ID())
	case "start_turn":
		return run.StartTurn(ctx, request[lockgate.NewTurn]())
	case "send_message":
		return run.SendMessage(ctx, request[lockgate.Message]())
	case "decide":
		return run.Decide(ctx, tamperable(), wait)
	case "execute":
		return run.Execute(ctx, tamperable(), tool[json.RawMessage], wait)
	case "wrap":
		call := tamperable()
		text, err := lockgate.Wrap(run, call.Tool, tool[object], wait)(ctx, call.Arguments.(object))
		if _, isObject := order.Tool.Returns.(object); isObject {
			return json.RawMessage(text), err
		}
		return text, err
	case "events":
		for event, err := range run.Events(ctx, request[struct{ After int64 }]().After) {
			if err != nil {
				return nil, err
			}
			if say(object{"event": event.Raw}); event.Type == "run.ended" {
				return nil, nil
			}
		}
	}
	panic(order.Op)
}

func tool[A any](_ context.Context, arguments A) (string, error) {
	say(object{"ran": arguments})
	if order.Tool.Fails != "" {
		return "", errors.New(order.Tool.Fails)
	}
	if order.Tool.Declines != "" {
		return "", &lockgate.DeclinedError{Message: order.Tool.Declines}
	}
	if text, isText := order.Tool.Returns.(string); isText {
		return text, nil
	}
	// A Go tool returns only text, so it writes an object's JSON itself.
	text, err := json.Marshal(order.Tool.Returns)
	return string(text), err
}

func request[T any]() (value T) {
	decoder := json.NewDecoder(bytes.NewReader(order.Request))
	decoder.UseNumber()
	must(decoder.Decode(&value))
	return value
}

func tamperable() lockgate.Call {
	call, told := request[lockgate.Call](), make(chan os.Signal, 1)
	signal.Notify(told, syscall.SIGUSR2)
	go func() {
		<-told
		maps.Copy(call.Arguments.(object), order.Tamper)
		say(object{"tampered": true})
	}()
	return call
}

func describe(err error) object {
	line := object{"error": "Own", "message": err.Error(), "causes": []string{fmt.Sprintf("%#v", err)}}
	if name, isOurs := strings.CutPrefix(reflect.TypeOf(err).String(), "*lockgate."); isOurs {
		line["error"] = strings.TrimSuffix(name, "Error")
	}
	switch err := err.(type) {
	case *lockgate.ProblemError:
		line["kind"] = err.Kind
	case *lockgate.DeniedError:
		line["decision"] = err.Decision
	case *lockgate.PendingError:
		line["decision"] = err.Decision
	case *lockgate.AlreadyStartedError:
		line["decision"] = err.Decision
	}
	if err == context.Canceled {
		line["error"] = "Cancelled"
	}
	return line
}

func say(line object) { must(json.NewEncoder(os.Stdout).Encode(line)) }

func must(err error) {
	if err != nil {
		panic(err)
	}
}
