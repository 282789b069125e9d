#include "support/confine.h"

#include "support/check.h"
#include "support/child.h"
#include "support/environment.h"
#include "support/raw.h"
#include "support/runner.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Not the overflow uid, which the library may distrust for a reason of its own. */
enum { ANOTHER_USER = 65533 };

void refuse_cross_process_copies(void)
{
	if (process_vm_writev(getpid(), NULL, 0, NULL, 0, 0) < 0 && errno == ENOSYS)
		return; /* as under qemu-user, which has no seccomp either */
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
	};
	struct sock_fprog filter = { COUNT_OF(steps), steps };
	assert_ok(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	assert_int_equal(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter), 0);
	assert_fails(process_vm_writev(getpid(), NULL, 0, NULL, 0, 0), EPERM);
}

void skip_without_cross_process_copies(void)
{
	char byte = 0;
	struct iovec piece = { &byte, 1 };
	pid_t child = fork_child();
	if (child == 0)
		wait_to_be_killed();
	ssize_t copied = process_vm_writev(child, &piece, 1, &piece, 1, 0);
	kill_child(child);
	if (copied != 1)
		skip_for_lack_of("process_vm_writev, or the right to it");
}

void allow_sibling_ptrace(void)
{
	prctl(PR_SET_PTRACER, getppid()); /* fails harmlessly on a host without Yama */
}

static bool change_user(void)
{
	return setgid(ANOTHER_USER) == 0 && setuid(ANOTHER_USER) == 0;
}

void skip_without_another_user(void)
{
	pid_t child = fork_child();
	if (child == 0)
		_exit(getuid() != 0 || !change_user());
	if (reap_child(child, wait_limit_ms()) != 0)
		skip_for_lack_of("the right to become another user");
}

void become_another_user(void)
{
	assert_true(change_user());
	/* Changing the uid has cleared both of these settings. */
	assert_ok(prctl(PR_SET_PDEATHSIG, SIGKILL));
	assert_ok(prctl(PR_SET_DUMPABLE, 1));
}

bool enter_namespaces(int flags)
{
	return raw_call(SYS_unshare, flags) == 0;
}

static bool enter_as_ordinary_user(void)
{
	uid_t uid = getuid();
	if (!enter_namespaces(CLONE_NEWUSER | CLONE_NEWNET))
		return false;
	FILE *map = fopen("/proc/self/uid_map", "we");
	if (!map)
		return false;
	fprintf(map, "%u %u 1\n", uid, uid);
	return fclose(map) == 0;
}

void enter_private_network(void)
{
	if (!enter_namespaces(CLONE_NEWNET) && !enter_as_ordinary_user())
		skip_for_lack_of("network namespaces");
	int fd = assert_ok(socket(AF_INET, SOCK_DGRAM, 0));
	assert_ok(ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){ .ifr_name = "lo", .ifr_flags = IFF_UP }));
	close(fd);
}
