package node

import "time"

// LastBoot is how long the parts of this machine's last reboot took, by systemd's timestamps. Zero is unknown.
type LastBoot struct {
	// Shutdown runs from the agent's stop to the last line in the journal of the boot before,
	// and Dark from there to this kernel's start, by the wall clock.
	Shutdown time.Duration `json:"shutdown,omitempty"`
	Dark     time.Duration `json:"dark,omitempty"`
	// Rebooted says that the boot before ended in a reboot, and not in a power-off, a kexec or a crash.
	Rebooted bool `json:"rebooted,omitempty"`
	// Firmware includes the boot loader. Only EFI reports it.
	Firmware time.Duration `json:"firmware,omitempty"`
	Virtual  bool          `json:"virtual,omitempty"`

	// Finished is when the boot had started every unit, and UnitActive is when
	// the agent's unit last became active. Both run from the kernel's start.
	Finished   time.Duration `json:"finished,omitempty"`
	UnitActive time.Duration `json:"unit_active,omitempty"`
	// UnitStart is how long that start of the unit took.
	UnitStart time.Duration `json:"unit_start,omitempty"`
	// UnitRetried says that systemd made that start by itself, after a failure.
	UnitRetried bool `json:"unit_retried,omitempty"`
	// UnitNotifies says that the unit is active only once the agent has restored its allocations.
	UnitNotifies bool `json:"unit_notifies,omitempty"`
}
