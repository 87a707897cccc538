#!/bin/sh
# Builds the release files. It needs Go, GNU tar, gzip and sha256sum.
#
#   TARGETS  the platforms, as OS/ARCH
#   VERSION  in place of the one from git
#   DIST     where the files go
set -eu
umask 022
cd "$(dirname "$0")/.."

: "${TARGETS:=linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}"
: "${DIST:=dist}"
: "${GO:=go}"
nfpm=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.45.2

# A source tree unpacked inside some other repository must not take its version.
own_git() { [ -e .git ] && git "$@" 2>/dev/null; }

# v1.2.0 gives 1.2.0, and three commits later 1.2.0+3.gabc1234.
describe() {
	if described=$(own_git describe --tags --match 'v[0-9]*' --dirty=.dirty); then
		echo "$described" | sed -E 's/-([0-9]+)-g([0-9a-f]+)/+\1.g\2/'
	elif commit=$(own_git describe --always --exclude '*' --dirty=.dirty); then
		echo "0.0.0+$(own_git rev-list --count HEAD).g$commit"
	else
		echo 0.0.0
	fi
}

version=${VERSION:-$(describe)}
version=${version#v}
case $version in
[!0-9]* | *[!0-9A-Za-z.+-]*)
	echo "build.sh: the version \"$version\" is not of the form 1.2.0 or 1.2.0-rc1" >&2
	exit 1
	;;
esac
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(own_git log -1 --format=%ct || date +%s)}
export SOURCE_DATE_EPOCH CGO_ENABLED=0

mkdir -p "$DIST"
DIST=$(cd "$DIST" && pwd)
rm -f "$DIST"/statedoctor[_-][0-9]* "$DIST/SHA256SUMS"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

compile() { "$GO" build -trimpath -ldflags "-s -w -X main.version=$version" -o "$1/" ./cmd/statedoctor; }

# What every platform but Windows gets, laid out as under /usr.
share=$work/share
mkdir -p "$share/man/man1" "$share/bash-completion/completions" "$share/zsh/site-functions" "$share/fish/vendor_completions.d"
# The runbook, and every page for operators that it leads to. The rest is for contributors.
install -D -m 644 -t "$share/doc/statedoctor" docs/*.md
rm "$share/doc/statedoctor/architecture.md" "$share/doc/statedoctor/lab.md"
gzip -9n <packaging/statedoctor.1 >"$share/man/man1/statedoctor.1.gz"
compile "$work/native"
"$work/native/statedoctor" completion bash >"$share/bash-completion/completions/statedoctor"
"$work/native/statedoctor" completion zsh >"$share/zsh/site-functions/_statedoctor"
"$work/native/statedoctor" completion fish >"$share/fish/vendor_completions.d/statedoctor.fish"
cp packaging/postinstall.sh packaging/preremove.sh packaging/nfpm.yaml "$work"

for target in $TARGETS; do
	os=${target%/*} arch=${target#*/}
	name=statedoctor_${version}_${os}_$arch
	tree=$work/$name
	echo "$name"
	(export GOOS="$os" GOARCH="$arch" && compile "$tree/bin")
	[ "$os" = windows ] || cp -R "$share" "$tree"
	if [ "$os" = linux ]; then
		install -D -m 644 -t "$tree/share/statedoctor" packaging/statedoctor.conf packaging/*.hcl packaging/alerts.yml packaging/rolling-patch.yml
		install -D -m 644 -t "$tree/lib/systemd/system" packaging/statedoctor-metrics.service packaging/statedoctor-metrics.timer
		install -D -m 644 -t "$tree/lib/systemd/system-preset" packaging/80-statedoctor.preset
		# To dpkg and rpm, 1.2.0~rc1 comes before 1.2.0.
		PACKAGE_ARCH=$arch PACKAGE_VERSION=$(echo "$version" | tr - '~')
		export PACKAGE_ARCH PACKAGE_VERSION
		for format in deb rpm; do
			(cd "$tree" && "$GO" run "$nfpm" package --config ../nfpm.yaml --packager $format --target "$DIST/$name.$format" >/dev/null)
		done
	fi
	tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -czf "$DIST/$name.tar.gz" "$name"
done

cd "$DIST"
sha256sum statedoctor_[0-9]* >SHA256SUMS
