#!/usr/bin/python3
"""Usage: sandboxed.py COMMAND...

Runs a command that is killed if it makes a system call outside systemd's @system-service, or one of those
that Docker refuses by default. It needs Debian's packages systemd and python3-seccomp.
"""

import os
import signal
import subprocess
import sys

import seccomp

# What Docker's default profile leaves out of systemd's list.
DOCKER_REFUSES = """
    add_key get_mempolicy io_uring_enter io_uring_register io_uring_setup kcmp keyctl mbind migrate_pages
    move_pages process_madvise request_key set_mempolicy set_mempolicy_home_node setns unshare userfaultfd
""".split()


def calls_in(group):
    listing = subprocess.check_output(["systemd-analyze", "syscall-filter", group], text=True)
    for name in map(str.strip, listing.splitlines()[1:]):
        if name.startswith("@"):
            yield from calls_in(name)
        elif name and not name.startswith("#"):
            yield name


if len(sys.argv) < 2:
    sys.exit(__doc__)
rules = seccomp.SyscallFilter(seccomp.KILL_PROCESS)
for call in set(calls_in("@system-service")).difference(DOCKER_REFUSES):
    # The list also has the calls of other processors.
    if seccomp.resolve_syscall(seccomp.Arch.NATIVE, call) >= 0:
        rules.add_rule(seccomp.ALLOW, call)
# Python ignores this signal, and the command would inherit that.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
rules.load()
os.execvp(sys.argv[1], sys.argv[1:])
