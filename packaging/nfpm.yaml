# Read by build.sh, from the directory that holds one platform's files.
name: statedoctor
arch: ${PACKAGE_ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
section: admin
maintainer: statedoctor
description: |
  fsck for a HashiCorp Nomad client
  Checks a client's state against the host and the servers, and repairs what it
  can prove wrong. Nothing runs unattended until `statedoctor hooks on`.
umask: 0o022
scripts:
  postinstall: ../postinstall.sh
  preremove: ../preremove.sh
contents:
  - { src: bin/statedoctor, dst: /usr/bin/statedoctor }
  # A node whose hooks are on has a symlink to statedoctor.conf in this folder.
  - { dst: /usr/share/statedoctor, type: dir }
  - { src: share/statedoctor/*, dst: /usr/share/statedoctor/ }
  - { dst: /usr/share/doc/statedoctor, type: dir }
  - { src: share/doc/statedoctor/*, dst: /usr/share/doc/statedoctor/ }
  - { src: lib/systemd/system/*, dst: /usr/lib/systemd/system/ }
  - { src: lib/systemd/system-preset/*, dst: /usr/lib/systemd/system-preset/ }
  - { src: share/man/man1/statedoctor.1.gz, dst: /usr/share/man/man1/statedoctor.1.gz }
  - { src: share/bash-completion/completions/statedoctor, dst: /usr/share/bash-completion/completions/statedoctor }
  - { src: share/fish/vendor_completions.d/statedoctor.fish, dst: /usr/share/fish/vendor_completions.d/statedoctor.fish }
  - { src: share/zsh/site-functions/_statedoctor, dst: /usr/share/zsh/vendor-completions/_statedoctor, packager: deb }
  - { src: share/zsh/site-functions/_statedoctor, dst: /usr/share/zsh/site-functions/_statedoctor, packager: rpm }
