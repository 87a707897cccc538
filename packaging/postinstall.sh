#!/bin/sh
# An upgrade replaces the drop-in that the agent's unit links to, so systemd must read it again. That restarts nothing.
# For an upgrade, dpkg says "configure" and the old version, and rpm a number above 1.
case "$1 ${2:-}" in
"configure "?* | [2-9]*)
	if [ -d /run/systemd/system ]; then
		systemctl daemon-reload || true
	fi
	;;
esac
