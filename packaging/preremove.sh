#!/bin/sh
# dpkg says "remove" and rpm "0" when no newer version takes this one's place.
# An upgrade keeps the hooks as they are.
case "$1" in
remove | 0) /usr/sbin/statedoctor-hooks off || true ;;
esac
