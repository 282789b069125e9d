#include "starvation/harness/shortage.h"

#include "starvation/harness/calls.h"
#include "support/suite.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

enum { LASTS_MS = 150, DESCRIPTOR_LIMIT = 64 };

static struct shortage shortage;
static struct refusals *refusals;
static atomic_bool is_on;
static sem_t took_effect;
static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER;
static struct rlimit usual_limit;
static int limited = -1, fillers[DESCRIPTOR_LIMIT], filler_count;

const char *shortage_name(enum shortage_kind kind)
{
	static const char *const names[SHORTAGE_KINDS] = {
		[NOTHING] = "nothing",
		[ONE_REQUEST] = "one request",
		[LATER_REQUESTS] = "later requests",
		[DESCRIPTORS] = "descriptors",
		[ADDRESS_SPACE] = "address space",
		[LOCKED_MEMORY] = "locked memory",
		[FILE_SIZE] = "file size",
		[THREADS] = "threads",
		[CROSS_PROCESS_COPIES] = "process_vm_*",
		[MEMBARRIER] = "membarrier",
		[MEMFD] = "memfd_create",
		[NETLINK] = "netlink",
		[PROC] = "/proc",
	};
	return names[kind];
}

bool is_sandbox(enum shortage_kind kind)
{
	return kind >= CROSS_PROCESS_COPIES;
}

static bool hide_proc(void)
{
	return enter_namespaces(CLONE_NEWNS) && mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
	       mount("none", "/proc", "tmpfs", 0, NULL) == 0;
}

static bool exempts_root(enum shortage_kind kind)
{
	return (kind == THREADS || kind == LOCKED_MEMORY) && getuid() == 0;
}

bool can_impose(enum shortage_kind kind)
{
	if (kind != PROC && !exempts_root(kind))
		return true;
	pid_t child = fork_child();
	if (child == 0)
		_exit(kind == PROC ? !hide_proc() : setuid(1) != 0);
	return reap_child(child, wait_limit_ms()) == 0;
}

void shortage_take_user(enum shortage_kind kind)
{
	if (exempts_root(kind))
		become_another_user();
}

static void *end_in_time(void *unused)
{
	sem_wait(&took_effect);
	sleep_ms(LASTS_MS);
	shortage_end();
	wait_to_be_killed(); /* so that the count of threads does not depend on the time */
	return unused;
}

void shortage_prepare(struct shortage wanted, struct refusals *record)
{
	pthread_t thread;
	shortage = wanted;
	refusals = record;
	if (shortage.kind == PROC)
		assert_true(hide_proc());
	assert_ok(sem_init(&took_effect, 0, 0));
	assert_int_equal(pthread_create(&thread, NULL, end_in_time, NULL), 0);
	supervise_calls(shortage.kind <= LATER_REQUESTS || is_sandbox(shortage.kind));
}

static void limit(int resource, rlim_t value)
{
	assert_ok(getrlimit(resource, &usual_limit));
	value = value < usual_limit.rlim_max ? value : usual_limit.rlim_max;
	struct rlimit wanted = { value, usual_limit.rlim_max };
	/* A limit on processes goes round libc, or the preload would start its thread beforehand. */
	assert_ok(resource == RLIMIT_NPROC ? raw_call(SYS_prlimit64, 0, resource, (long)&wanted, 0)
	                                   : setrlimit(resource, &wanted));
	limited = resource;
	sem_post(&took_effect);
}

static void leave_descriptors(int spare)
{
	limit(RLIMIT_NOFILE, DESCRIPTOR_LIMIT);
	while ((fillers[filler_count] = (int)raw_call(SYS_dup, STDERR_FILENO)) >= 0)
		filler_count++;
	while (spare-- > 0)
		raw_call(SYS_close, fillers[--filler_count]);
}

void shortage_begin(void)
{
	rlim_t room = (rlim_t)shortage.degree * MEMORY_STEP;
	if (!refusals)
		return;
	pthread_mutex_lock(&changing);
	if (shortage.kind == DESCRIPTORS) {
		leave_descriptors(shortage.degree);
	} else if (shortage.kind == ADDRESS_SPACE) {
		limit(RLIMIT_AS, address_space_bytes() + room);
	} else if (shortage.kind == LOCKED_MEMORY) {
		assert_ok(mlockall(MCL_FUTURE | MCL_ONFAULT));
		limit(RLIMIT_MEMLOCK, room);
	} else if (shortage.kind == FILE_SIZE) {
		limit(RLIMIT_FSIZE, room);
	} else if (shortage.kind == THREADS) {
		limit(RLIMIT_NPROC, 0);
	}
	is_on = true;
	pthread_mutex_unlock(&changing);
}

void shortage_end(void)
{
	pthread_mutex_lock(&changing);
	is_on = false;
	if (shortage.kind == LOCKED_MEMORY)
		munlockall();
	if (limited >= 0)
		assert_ok(setrlimit(limited, &usual_limit));
	limited = -1;
	while (filler_count > 0)
		raw_call(SYS_close, fillers[--filler_count]);
	pthread_mutex_unlock(&changing);
}

bool shortage_refuses(const char *request, const void *caller)
{
	if (!is_on)
		return false;
	int number = refusals->requests++;
	if (shortage.kind == ONE_REQUEST ? number != shortage.degree
	                                 : shortage.kind != LATER_REQUESTS || number < shortage.degree)
		return false;
	if (refusals->count++ == 0) {
		refusals->first = request;
		refusals->first_caller = caller;
		sem_post(&took_effect);
	}
	return true;
}

int shortage_forbids(long number, uint64_t first_argument)
{
	enum shortage_kind kind = NOTHING;
	if (number == SYS_process_vm_readv || number == SYS_process_vm_writev)
		kind = CROSS_PROCESS_COPIES;
	else if (number == SYS_membarrier)
		kind = MEMBARRIER;
	else if (number == SYS_memfd_create)
		kind = MEMFD;
	else if (number == SYS_socket && first_argument == AF_NETLINK)
		kind = NETLINK;
	if (kind == NOTHING || kind != shortage.kind)
		return 0;
	refusals->count++;
	return shortage.degree == 0 ? EPERM : kind == NETLINK ? EAFNOSUPPORT : ENOSYS;
}
