#!/bin/sh
# The QEMU of libguestfs's appliance, in which the guest's own programs run.
set -eu
for word; do
    shift
    # virt-v2v always gives the appliance a network, by QEMU or by passt. This lets no packet leave it.
    case $word in user,* | stream,*) word=user,id=usernet,net=169.254.0.0/16,restrict=on ;; esac
    set -- "$@" "$word"
done
if [ "${LIBGUESTFS_BACKEND_SETTINGS:-}" = force_tcg ]; then
    # A clock that counts instructions keeps a slow emulation from tripping udev's timeouts.
    set -- "$@" -smp 1 -icount shift=3
fi
exec qemu-system-x86_64 "$@"
