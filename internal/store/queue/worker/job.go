package worker

import (
	"fmt"
	"time"
)

// Job is one message from a queue.
type Job struct {
	Subject string
	Data    []byte
	// Seq and Time identify the message in its stream.
	Seq  uint64
	Time time.Time
	// Deliveries is 1 the first time. It rises after each Wait, and when a worker stops or dies
	// with the job, but not with each retry of an error.
	Deliveries uint64
}

// Failure is the reason that a job was given up.
type Failure struct {
	// Reason is a stable code.
	Reason string
	Err    error
}

func (f *Failure) Error() string { return f.Reason + ": " + f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// GiveUp is a handler's error for a job that no retry will help.
func GiveUp(reason string, err error) error { return &Failure{Reason: reason, Err: err} }

type waitError time.Duration

func (w waitError) Error() string { return fmt.Sprintf("waiting %s", time.Duration(w)) }

// Wait is a handler's error for a job that should come back after a delay. It is no failure, and
// frees the worker meanwhile.
func Wait(delay time.Duration) error { return waitError(delay) }
