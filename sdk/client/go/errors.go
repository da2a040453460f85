package lockgate

import (
	"errors"
	"fmt"
)

// The text of each error here is fit to show to the agent.

// UnavailableError says that no usable answer came from the gate.
type UnavailableError struct {
	Err error
}

func (e *UnavailableError) Error() string {
	if e.Err == errMalformed {
		return e.Err.Error()
	}
	return "Lockgate is unreachable: " + e.Err.Error()
}

func (e *UnavailableError) Unwrap() error { return e.Err }

var errMalformed = errors.New("Lockgate's answer is malformed")

func malformed() error { return &UnavailableError{errMalformed} }

// ProblemError says that the gate refused the request.
type ProblemError struct {
	Status int
	// Kind is the problem's type without its prefix, such as "conflict".
	Kind   string
	Detail string
}

func (e *ProblemError) Error() string {
	return fmt.Sprintf("Lockgate answered %d %s: %s", e.Status, e.Kind, e.Detail)
}

// DeniedError says that the call may not run.
type DeniedError struct {
	Tool     string
	Decision *Decision
}

func (e *DeniedError) Error() string {
	denial := "Permission to use " + e.Tool + " has been denied."
	// A judge's reason would teach the agent what to say next time.
	if e.Decision.Source == SourceJudge {
		return denial
	}
	return denial + " " + e.Decision.Reason.Message
}

// PendingError says that the wait ended first.
type PendingError struct {
	Tool string
	// Decision names the card, or is nil if the thread is paused for its budget.
	Decision *Decision
}

func (e *PendingError) Error() string {
	if e.Decision == nil {
		return e.Tool + " has not run: it is waiting for more budget."
	}
	return e.Tool + " has not run: it is waiting for approval."
}

// AlreadyStartedError says that the call is allowed, but its one execution went to someone else, or to an
// earlier try.
type AlreadyStartedError struct {
	Tool     string
	Decision *Executed
}

func (e *AlreadyStartedError) Error() string {
	return "This call of " + e.Tool + " was started before, and is not run again."
}

// DeclinedError is for a tool to return when it has had no effect. No other error has its call's additions to
// counters given back.
type DeclinedError struct {
	Message string
}

func (e *DeclinedError) Error() string { return e.Message }

// ToolFailedError says that a quarantined tool failed.
type ToolFailedError struct {
	// Extract is what the agent may see of the tool's error.
	Extract string
}

func (e *ToolFailedError) Error() string { return e.Extract }

// UnreadableError says that a quarantined tool ran, but its result could not be screened or read.
type UnreadableError struct {
	Tool string
	why  string
}

func (e *UnreadableError) Error() string {
	return fmt.Sprintf("%s ran, but its result could not be read (%s).", e.Tool, e.why)
}

// WithheldError says that the tool ran, but that the agent may not see its result or its error.
type WithheldError struct {
	Tool   string
	Reason Reason
}

func (e *WithheldError) Error() string {
	return e.Tool + " ran, but its result is withheld: " + e.Reason.Message
}
