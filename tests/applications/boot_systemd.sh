#!/bin/bash
# Becomes the systemd of a container. Run it as process 1 of new namespaces. The container's root is an overlay on this
# machine's, so it has the same packages, and all that it writes is lost with it.
# usage: boot_systemd.sh EMPTY_FOLDER SHUNT_INSTALL
set -eu
readonly scratch=$1 install=$2

mount -t tmpfs tmpfs "$scratch"
mkdir "$scratch"/{upper,work,root}
mount -t overlay overlay -o "lowerdir=/,upperdir=$scratch/upper,workdir=$scratch/work" "$scratch/root"
cd "$scratch/root"
cp -a "$install/." usr/local

# systemd leaves the kernel's settings alone where it finds them read-only.
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/{null,zero,full,random,urandom,tty} dev
mkdir dev/{pts,shm}
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
mount -t tmpfs tmpfs tmp
mount -t tmpfs tmpfs var/tmp
: >etc/fstab

# The default target would start every service that this machine has enabled.
printf '[Unit]\nRequires=basic.target\nAfter=basic.target\n' >etc/systemd/system/idle.target
pivot_root . .
umount --lazy .
exec setpriv --bounding-set=-sys_module,-sys_time,-sys_rawio,-sys_boot,-syslog \
	env -i container=test /lib/systemd/systemd --unit=idle.target
