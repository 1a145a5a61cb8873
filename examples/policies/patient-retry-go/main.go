// The patient-retry policy in Go. It retries the operator's own throttled runs with a doubling
// delay. Other failures need a person. It needs no SDK: a policy reads JSON and writes JSON.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"
)

// input holds the facts that this policy reads. `runwarden policy schema input` lists them all.
type input struct {
	Step     string          `json:"step"`
	Settings json.RawMessage `json:"settings"`
	State    struct {
		Suspect           bool       `json:"suspect"`
		PendingOperations []struct{} `json:"pendingOperations"`
	} `json:"state"`
	Runs struct {
		Attempts uint `json:"attempts"`
		Tracked  struct {
			Phase     string `json:"phase"`
			StartedBy string `json:"startedBy"`
			Error     struct {
				Class string `json:"class"`
			} `json:"error"`
		} `json:"tracked"`
	} `json:"runs"`
}

type answer struct {
	Action string `json:"action"`
	After  string `json:"after,omitempty"`
	Reason string `json:"reason,omitempty"`
}

type settings struct {
	limit uint
	delay time.Duration
}

func main() {
	var in input
	if err := json.NewDecoder(os.Stdin).Decode(&in); err != nil {
		panic(err)
	}
	if err := json.NewEncoder(os.Stdout).Encode(decide(in)); err != nil {
		panic(err)
	}
}

func decide(in input) answer {
	s, err := readSettings(in.Settings)
	switch {
	case err != nil && in.Step == "validate":
		return answer{Action: "reject", Reason: "settings: " + err.Error()}
	case err != nil:
		return answer{Action: "hold", Reason: "settings: " + err.Error()}
	case in.Step == "retry" && in.isOursToRetry():
		return s.retry(in)
	default:
		return answer{Action: "pass"}
	}
}

// isOursToRetry is false for someone else's run, a run that was ended on purpose, or a suspect state.
func (in input) isOursToRetry() bool {
	run := in.Runs.Tracked
	failed := run.Phase == "failed" || run.Phase == "vanished"
	inDoubt := in.State.Suspect || len(in.State.PendingOperations) > 0
	return run.StartedBy == "operator" && failed && !inDoubt
}

func (s settings) retry(in input) answer {
	attempts := in.Runs.Attempts
	if in.Runs.Tracked.Error.Class != "throttled" {
		return answer{Action: "hold", Reason: "only throttling is retried"}
	}
	if attempts > s.limit {
		reason := fmt.Sprintf("still throttled after %d attempts", attempts)
		return answer{Action: "hold", Reason: reason}
	}
	delay := s.delay
	for n := uint(1); n < attempts && delay < math.MaxInt64/2; n++ {
		delay *= 2
	}
	return answer{Action: "retry", After: delay.String(), Reason: "throttled"}
}

func readSettings(raw []byte) (settings, error) {
	var typed struct {
		Limit *uint   `json:"limit"`
		Delay *string `json:"delay"`
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&typed); err != nil {
		return settings{}, err
	}
	if typed.Limit == nil || typed.Delay == nil {
		return settings{}, errors.New("`limit` and `delay` are both needed")
	}
	delay, err := time.ParseDuration(strings.ReplaceAll(*typed.Delay, " ", ""))
	if err != nil || delay < 0 {
		return settings{}, fmt.Errorf("`%s` is not a duration such as 90s or 1h 30m", *typed.Delay)
	}
	return settings{limit: *typed.Limit, delay: delay}, nil
}
