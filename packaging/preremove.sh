#!/bin/sh
# dpkg says "remove" and rpm "0" when no newer version takes this one's place.
# An upgrade keeps the hooks and the metrics timer as they are.
case "$1" in
remove | 0)
	# A drop-in that runs another copy of statedoctor stays, and `hooks off` leaves one that the operator wrote.
	for dropin in /etc/systemd/system/*.service.d/statedoctor.conf; do
		if grep -qs '^ExecStartPre=-/usr/bin/statedoctor ' "$dropin"; then
			unit=${dropin#/etc/systemd/system/}
			/usr/bin/statedoctor hooks off --unit "${unit%.d/*}" || true
		fi
	done
	# An image that is being built has no systemd, so the timer can only be disabled there.
	systemctl stop statedoctor-metrics.timer 2>/dev/null || true
	systemctl disable statedoctor-metrics.timer 2>/dev/null || true
	;;
esac
