#!/bin/sh
# dpkg says "remove" and rpm "0" when no newer version takes this one's place.
# An upgrade keeps the hooks and the metrics timer as they are.
case "$1" in
remove | 0)
	/usr/sbin/statedoctor-hooks off || true
	# An image that is being built has no systemd, so the timer can only be disabled there.
	systemctl stop statedoctor-metrics.timer 2>/dev/null || true
	systemctl disable statedoctor-metrics.timer 2>/dev/null || true
	;;
esac
