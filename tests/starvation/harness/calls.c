#include "starvation/harness/calls.h"

#include "starvation/harness/shortage.h"
#include "support/suite.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

/* clang-format off */
#define CALL(name, error) { SYS_##name, #name, error }
/* clang-format on */

/* The calls that can be made to fail, each with the errno that Linux gives when it lacks a resource. Calls that need no
 * resource are left out, such as close, munmap, shutdown, getsockname, futex, the waits and a write to an eventfd. */
static const struct call {
	long number;
	const char *name;
	int error;
} calls[] = {
	CALL(socket, EMFILE),
	CALL(socketpair, EMFILE),
	CALL(accept4, EMFILE),
	CALL(epoll_create1, EMFILE),
	CALL(eventfd2, EMFILE),
	CALL(memfd_create, EMFILE),
	CALL(openat, EMFILE),
	CALL(pidfd_open, EMFILE),
	CALL(pipe2, EMFILE),
	CALL(fcntl, EMFILE),
	CALL(mmap, ENOMEM),
	CALL(mremap, ENOMEM),
	CALL(mprotect, ENOMEM),
	CALL(madvise, ENOMEM),
	CALL(ftruncate, ENOMEM),
	CALL(fallocate, ENOMEM),
	CALL(pwrite64, ENOMEM),
	CALL(fstat, ENOMEM),
	CALL(fstatfs, ENOMEM),
	CALL(getdents64, ENOMEM),
	CALL(getrandom, ENOMEM),
	CALL(membarrier, ENOMEM),
	CALL(process_vm_readv, ENOMEM),
	CALL(process_vm_writev, ENOMEM),
	CALL(clone, EAGAIN),
	CALL(clone3, EAGAIN),
	CALL(epoll_ctl, ENOSPC),
	CALL(bind, ENOMEM),
	CALL(listen, ENOMEM),
	CALL(connect, ENOBUFS),
	CALL(getsockopt, ENOBUFS),
	CALL(setsockopt, ENOBUFS),
	CALL(sendto, ENOBUFS),
	CALL(sendmsg, ENOBUFS),
	CALL(recvfrom, ENOMEM),
	CALL(recvmsg, ENOMEM),
};

enum { EXEMPT_MAX = 64 };

static _Atomic uint64_t exempt_bits;
/* In shared memory. */
static struct supervision {
	int listener;
	sem_t has_listener;
} * supervision;

void exempt_descriptor(int fd, bool exempt)
{
	if (fd < 0 || fd >= EXEMPT_MAX)
		return;
	if (exempt)
		exempt_bits |= UINT64_C(1) << fd;
	else
		exempt_bits &= ~(UINT64_C(1) << fd);
}

static bool is_exempt(uint64_t fd)
{
	return (uint32_t)fd < EXEMPT_MAX && (exempt_bits >> (uint32_t)fd & 1);
}

static bool is_the_programs(const struct seccomp_data *call)
{
	switch (call->nr) {
	case SYS_socket:
		return call->args[0] == AF_INET;
	case SYS_epoll_create1:
		return call->args[0] == 0;
	case SYS_epoll_ctl:
		return is_exempt(call->args[0]) && is_exempt(call->args[2]);
	case SYS_bind:
	case SYS_listen:
	case SYS_accept4:
	case SYS_connect:
	case SYS_sendto:
	case SYS_sendmsg:
	case SYS_recvfrom:
	case SYS_recvmsg:
		return is_exempt(call->args[0]);
	default:
		return false;
	}
}

static bool needs_nothing(const struct seccomp_data *call)
{
	if (call->nr == SYS_fcntl)
		return call->args[1] != F_DUPFD_CLOEXEC && call->args[1] != F_DUPFD && call->args[1] != F_ADD_SEALS;
	/* No socket option really needs a resource. These two are exempt because a connection cannot leave the ring
	 * without them. */
	if (call->nr == SYS_getsockopt || call->nr == SYS_setsockopt)
		return call->args[1] == SOL_SOCKET && (call->args[2] == SO_COOKIE || call->args[2] == SO_LINGER);
	return call->nr == SYS_epoll_ctl && call->args[1] != EPOLL_CTL_ADD;
}

static int judge(const struct seccomp_data *call)
{
	int forbidden = shortage_forbids(call->nr, call->args[0]);
	if (forbidden || needs_nothing(call) || (on_preload() && is_the_programs(call)))
		return forbidden;
	const struct call *known = calls;
	while (known->number != call->nr)
		known++;
	const void *caller = (const void *)(uintptr_t)call->instruction_pointer; // NOLINT(performance-no-int-to-ptr)
	return shortage_refuses(known->name, caller) ? known->error : 0;
}

/* The supervisor thread. It takes no lock, since the thread whose call is suspended may hold any. */
static void *supervise(void *unused)
{
	sem_wait(&supervision->has_listener);
	const int listener = supervision->listener;
	for (;;) {
		struct seccomp_notif request = { 0 };
		if (raw_call(SYS_ioctl, listener, SECCOMP_IOCTL_NOTIF_RECV, (long)&request) != 0)
			continue;
		struct seccomp_notif_resp response = { .id = request.id, .error = -judge(&request.data) };
		response.flags = response.error ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE;
		raw_call(SYS_ioctl, listener, SECCOMP_IOCTL_NOTIF_SEND, (long)&response);
	}
	return unused;
}

/* Uses raw system calls, because the preload would see a filter installed through libc, and stay on TCP. */
static int install_filter(size_t count)
{
	struct sock_filter steps[COUNT_OF(calls) + 3] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	};
	for (size_t i = 0; i < count; i++)
		steps[1 + i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i].number, count - i, 0);
	steps[count + 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	steps[count + 2] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
	struct sock_fprog filter = { count + 3, steps };
	raw_call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1);
	return (int)raw_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, (long)&filter);
}

bool can_supervise_calls(void)
{
	pid_t child = fork_child();
	if (child == 0)
		_exit(install_filter(0) < 0);
	return reap_child(child, wait_limit_ms()) == 0;
}

static void prepare_supervision(void)
{
	supervision = shared_memory(sizeof *supervision);
	assert_ok(sem_init(&supervision->has_listener, true, 0));
}

static void begin_supervision(size_t count)
{
	supervision->listener = assert_ok(install_filter(count));
	sem_post(&supervision->has_listener);
}

void supervise_calls(bool filters)
{
	pthread_t thread;
	prepare_supervision();
	assert_int_equal(pthread_create(&thread, NULL, supervise, NULL), 0);
	begin_supervision(filters ? COUNT_OF(calls) : 0);
}

void supervise_calls_from_child(void)
{
	prepare_supervision();
	if (assert_ok(raw_call(SYS_clone, CLONE_FILES | SIGCHLD)) == 0) {
		raw_call(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
		supervise(NULL);
	}
	begin_supervision(COUNT_OF(calls));
}
