#include "cli/doctor/calls.h"

#include "cli/doctor/isolate.h"

#include <netinet/in.h>

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/membarrier.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Each try_* function returns 0 or an errno. Its process exits at once, so it need not close what it opened. */
static int error_of(long result)
{
	return result < 0 ? errno : 0;
}

static int try_membarrier(void)
{
	int error = error_of(syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0));
	if (!error)
		error = error_of(syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0));
	return error ? error : error_of(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0));
}

static int try_getrandom(void)
{
	char byte;
	return error_of(syscall(SYS_getrandom, &byte, 1, GRND_NONBLOCK));
}

static int try_eventfd(void)
{
	return error_of(eventfd(0, EFD_CLOEXEC));
}

static int try_epoll(void)
{
	return error_of(epoll_create1(EPOLL_CLOEXEC));
}

static void *end_at_once(void *nothing)
{
	return nothing;
}

static int try_thread(void)
{
	pthread_t thread;
	int error = pthread_create(&thread, NULL, end_at_once, NULL);
	return error ? error : pthread_join(thread, NULL);
}

static int try_memfd(void)
{
	return error_of(memfd_create("shunt-doctor", MFD_CLOEXEC | MFD_ALLOW_SEALING));
}

static int try_unix_socket(void)
{
	return error_of(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
}

/* Asks for the TCP sockets in an empty set of states. A kernel with sock_diag answers with an empty list. */
static int try_sock_diag(void)
{
	const struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = { { .nlmsg_len = sizeof request,
		        .nlmsg_type = SOCK_DIAG_BY_FAMILY,
		        .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP },
		      { .sdiag_family = AF_INET, .sdiag_protocol = IPPROTO_TCP } };
	struct {
		struct nlmsghdr header;
		int error;
	} answer = { 0 };
	int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	if (fd < 0 || send(fd, &request, sizeof request, 0) < 0 || recv(fd, &answer, sizeof answer, 0) < 0)
		return errno;
	return answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY ? 0 : -answer.error;
}

/* ptrace's access rules never keep a process from itself, so a failure here means that the call itself is refused. */
static int copy_within_process(long number)
{
	char ours = 0, theirs = 0;
	return error_of(
		syscall(number, getpid(), &(struct iovec){ &ours, 1 }, 1L, &(struct iovec){ &theirs, 1 }, 1L, 0L));
}

static int try_vm_read(void)
{
	return copy_within_process(SYS_process_vm_readv);
}

static int try_vm_write(void)
{
	return copy_within_process(SYS_process_vm_writev);
}

static const struct {
	const char *name;
	int (*attempt)(void);
	const char *if_lacking; /* the remedy where the kernel does not have it */
} table[CALL_COUNT] = {
	[CALL_MEMBARRIER] = { "membarrier", try_membarrier, "use Linux 4.16 or later, with CONFIG_MEMBARRIER" },
	[CALL_GETRANDOM] = { "getrandom", try_getrandom, "use Linux 3.17 or later" },
	[CALL_EVENTFD] = { "eventfd2", try_eventfd, "use a kernel with CONFIG_EVENTFD" },
	[CALL_EPOLL] = { "epoll_create1", try_epoll, "use a kernel with CONFIG_EPOLL" },
	[CALL_THREAD] = { "clone", try_thread, "use a kernel with threads" },
	[CALL_MEMFD] = { "memfd_create", try_memfd, "use a kernel with CONFIG_MEMFD_CREATE" },
	[CALL_UNIX_SOCKET] = { "socket(AF_UNIX)", try_unix_socket, "use a kernel with CONFIG_UNIX" },
	[CALL_SOCK_DIAG] = { "socket(AF_NETLINK) for sock_diag", try_sock_diag,
	                     "run 'modprobe tcp_diag' on the host, or use a kernel with CONFIG_INET_DIAG" },
	[CALL_VM_READ] = { "process_vm_readv", try_vm_read, "use a kernel with CONFIG_CROSS_MEMORY_ATTACH" },
	[CALL_VM_WRITE] = { "process_vm_writev", try_vm_write, "use a kernel with CONFIG_CROSS_MEMORY_ATTACH" },
};

struct answer {
	enum call call;
	int error;
};

static int make_call(void *data)
{
	struct answer *answer = data;
	answer->error = table[answer->call].attempt();
	return 0;
}

void calls_try(struct calls *calls, int timeout_s)
{
	calls->is_filtered = prctl(PR_GET_SECCOMP) > 0;
	for (enum call call = 0; call < CALL_COUNT; call++) {
		struct answer answer = { .call = call };
		struct child_result child_result;
		isolate(make_call, &answer, sizeof answer, timeout_s, &child_result);
		calls->errors[call] = child_result.timed_out ? ETIMEDOUT : answer.error;
		if (child_result.signal == SIGSYS)
			calls->killing |= 1U << call;
	}
}

const char *call_name(enum call call)
{
	return table[call].name;
}

static bool means_lacking(int error)
{
	return error == ENOSYS || error == EAFNOSUPPORT || error == EPROTONOSUPPORT || error == ENOENT ||
	       error == EINVAL;
}

/* Seccomp profiles usually give EPERM or ENOSYS, and systemd's RestrictAddressFamilies gives EAFNOSUPPORT. */
bool call_is_filtered(const struct calls *calls, enum call call)
{
	int error = calls->errors[call];
	return calls->killing & 1U << call ||
	       (calls->is_filtered && (error == EPERM || error == ENOSYS || error == EAFNOSUPPORT));
}

static void explain(const struct calls *calls, enum call call, struct finding *finding)
{
	const char *name = call_name(call);
	int error = calls->errors[call];
	if (call_is_filtered(calls, call)) {
		if (error)
			finding_cause(finding, "a seccomp filter refuses %s: %s", name, strerror(error));
		else
			finding_cause(finding, "a seccomp filter kills a process that calls %s", name);
		finding_remedy(finding, "allow %s in the container's seccomp profile, or in systemd's %s", name,
		               strchr(name, '(') ? "RestrictAddressFamilies=" : "SystemCallFilter=");
		return;
	}
	finding_cause(finding, "%s fails: %s", name, strerror(error));
	if (means_lacking(error))
		finding_remedy(finding, "%s", table[call].if_lacking);
	else if (call == CALL_THREAD && error == EAGAIN)
		finding_remedy(finding, "allow more threads, with 'ulimit -u' or systemd's TasksMax=");
}

bool calls_explain(const struct calls *calls, unsigned needed, struct finding *finding)
{
	for (enum call call = 0; call < CALL_COUNT; call++)
		if (needed & 1U << call && (calls->errors[call] || calls->killing & 1U << call)) {
			explain(calls, call, finding);
			return true;
		}
	return false;
}

bool calls_explain_failure(const struct calls *calls, unsigned needed, struct finding *finding)
{
	const unsigned made_anyway = 1U << CALL_MEMBARRIER | 1U << CALL_MEMFD;
	return calls_explain(calls, needed | (calls->killing & made_anyway), finding);
}
