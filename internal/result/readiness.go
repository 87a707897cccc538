package result

// Readiness is the verdict of status --wait.
type Readiness struct {
	Outcome WaitOutcome `json:"outcome"`
	Seconds float64     `json:"seconds"`
	// Running counts the allocations of service and system jobs that were seen to work.
	Running int `json:"running"`
	// Ineligible says that the node takes no work.
	Ineligible bool `json:"ineligible"`
	// Items has the worst first.
	Items []WaitItem `json:"items"`
}

// WaitOutcome is how a wait ended.
type WaitOutcome string

// The ways in which a wait can end.
const (
	WaitPassed WaitOutcome = "passed"
	// WaitFailed is a failure for which more waiting would not have helped.
	WaitFailed   WaitOutcome = "failed"
	WaitTimedOut WaitOutcome = "timed-out"
	// WaitUnknown says that nothing was seen to be wrong, but that something could not be checked.
	WaitUnknown     WaitOutcome = "unknown"
	WaitInterrupted WaitOutcome = "interrupted"
)

// WaitItem is one thing that kept a node from passing, or that is worth knowing although it did not.
type WaitItem struct {
	Status ItemStatus `json:"status"`
	// Kind is the ID of a check, or a word such as "agent" or "starting".
	Kind      string   `json:"kind"`
	AllocID   string   `json:"alloc_id,omitempty"`
	Namespace string   `json:"namespace,omitempty"`
	Job       string   `json:"job,omitempty"`
	Message   string   `json:"message"`
	Advice    string   `json:"advice,omitempty"`
	Commands  []string `json:"commands,omitempty"`
}

// ItemStatus is how a WaitItem stands.
type ItemStatus string

// The statuses, worst first. Only a notice lets the node pass.
const (
	ItemFailed  ItemStatus = "failed"
	ItemWaiting ItemStatus = "waiting"
	ItemUnknown ItemStatus = "unknown"
	ItemNotice  ItemStatus = "notice"
)
