package step

// Effect is what a step does to one allocation, or to the node if AllocID is empty.
type Effect struct {
	Act     Act
	AllocID string
}

func effect(act Act, allocID string) []Effect { return []Effect{{act, allocID}} }

// Act is a set of things that a step does. The gate refuses a step that has none.
//
// Journals store the acts that are given to RiskyEdits, so a new one goes at the end. There is room for 63, so
// give a new step an existing act if its permit and its rules would be the same.
type Act uint64

// The acts.
const (
	// DropsRecords deletes an allocation's bucket.
	DropsRecords Act = 1 << iota
	// LeavesOut keeps an allocation's salvaged records out of a rebuilt file.
	LeavesOut
	// MarksStopped rewrites an allocation so that the agent does not set it up.
	MarksStopped
	// DropsBadAlloc deletes an unusable alloc record, and keeps the tasks' records.
	DropsBadAlloc
	// DropsReceipt deletes the record of what a server last accepted.
	DropsReceipt
	// Restores writes records from which the agent runs an allocation.
	Restores
	// Reruns can make a task repeat work that must be done only once.
	Reruns
	// Duplicates can start a task beside a process that may be that task.
	Duplicates
	// Endangers has the agent take over a live task that it may then kill or abandon.
	Endangers
	// EmptiesDir has the agent build a task's directory again, without what the task wrote.
	EmptiesDir

	MovesDir
	RemovesNetwork
	// RemovesContainer removes a task's container that has exited.
	RemovesContainer
	// EndsHelper ends an executor or a log shipper.
	EndsHelper
	// RemovesStray ends or removes something for which state.db has no handle.
	RemovesStray
	StopsTask
	// Releases frees an address, and ReleasesShared one with no owner in a network that another runtime may use.
	Releases
	ReleasesShared

	Deregisters
	DeregistersFromConsul
	// Evaluates has the scheduler look at an allocation's job.
	Evaluates
	// Retires has the servers give up a failed allocation on another node.
	Retires

	// DropsNodeRecord deletes a record of the node that the agent cannot make again as it was.
	DropsNodeRecord
	// GuessesValue stores a schema version or a time that the file does not show for certain.
	GuessesValue
	// Salvages replaces state.db with a file that may lack records.
	Salvages
	Compacts
	// AddsConfig writes a file in the agent's config that the operator did not name.
	AddsConfig
	// NamesServers tells the agent where its servers are.
	NamesServers

	// AdoptsUntested has the agent take over a live task whose job has a feature whose needs at a restore are not known.
	AdoptsUntested
	// OffersVolume records a host volume, which the agent then offers to tasks.
	OffersVolume
	// GuessesVolume does so without knowing which plugin made it.
	GuessesVolume

	// Remounts makes a task's mounts again, or has the agent write again what was in its tmpfs.
	Remounts
	// Refetches has the agent fetch an artifact again.
	Refetches
	// DeletesOwnSecrets deletes files of a secrets folder that Nomad would not write again.
	DeletesOwnSecrets
	RemovesCgroup

	// InterruptsNetwork replaces an interface that carries traffic.
	InterruptsNetwork

	// StoresDead keeps the agent from running or managing a task, and StoresPending has it start one.
	StoresDead
	StoresPending
	// MayBuildDir has the agent build a task's directory, unless it is noted as built.
	MayBuildDir
	// Attaches stores the way to a task's executor, container or log shipper.
	Attaches
	ForgetsPID
	// KeepsFiles notes that a task's directory is built.
	KeepsFiles
	RecordsNetwork
	// DropsServices takes the Nomad services out of a stored job for good, and DefersServices until a server answers.
	DropsServices
	DefersServices
	// DropsSpare deletes a record that the agent writes afresh, or never reads.
	DropsSpare
	// MendsFile rebuilds state.db with every record, or writes its schema version.
	MendsFile
	StoresToken
	StoresMeta
	// FailsLogin has the agent log an allocation in to a Consul that may have no leader.
	FailsLogin
	// LogsOut revokes every Consul token of an allocation.
	LogsOut

	MakesDir
	Reserves
	// Reconnects writes an allocation's firewall rules, or makes its interface.
	Reconnects
	RemovesServersFile
	// Resumes lets a suspended executor go on.
	Resumes
	// WritesResult writes a cached CNI result, and reserves its addresses.
	WritesResult
	// MakesEligible lets the scheduler place work on the node.
	MakesEligible
	// StopsStrayTask ends a run of a task that the agent does not manage, and EndsStrayHelper only such helpers.
	StopsStrayTask
	EndsStrayHelper

	// endOfActs must stay last.
	endOfActs
)

// AllActs has every act.
const AllActs = endOfActs - 1

// Destructive are the acts that take something away from an allocation.
const Destructive = DropsRecords | LeavesOut | MarksStopped | MovesDir | RemovesNetwork | RemovesContainer | EndsHelper |
	RemovesStray | StopsTask | StopsStrayTask | EndsStrayHelper | Releases | ReleasesShared | Deregisters | DeregistersFromConsul
