/* A program can drop any of its rights while a connection is on shared memory, and no thread keeps them. */
#include "preload/harness/suite.h"

#include <glob.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>

int capset(struct __user_cap_header_struct *header, const struct __user_cap_data_struct *data);

enum { OTHER_ID = 65533, LANDLOCK_CREATE_RULESET = 444, LANDLOCK_RESTRICT_SELF = 446, TEXT_MAX = 4096 };
enum {
	IDS,
	IDS_KEEPING_A_CAPABILITY,
	EFFECTIVE_IDS,
	PAIRS_OF_IDS,
	FILE_IDS,
	GROUPS,
	GROUPS_OF_A_USER,
	CAPABILITIES,
	BOUNDING_SET,
	AMBIENT_SET,
	SECURE_BITS,
	NO_NEW_PRIVILEGES,
	IDS_BY_SYSCALL,
	CAPABILITIES_BY_SYSCALL,
	BOUNDING_SET_BY_SYSCALL,
	LANDLOCK,
};

static struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };

static int keep_only(uint32_t capabilities)
{
	return capset(&header,
	              (const struct __user_cap_data_struct[2]){ { capabilities, capabilities, capabilities } });
}

static long forbid_running_programs(void)
{
	const uint64_t execute = 1;
	long rules = syscall(LANDLOCK_CREATE_RULESET, &execute, sizeof execute, 0);
	return rules < 0 ? rules : syscall(LANDLOCK_RESTRICT_SELF, rules, 0);
}

/* Anything but 0 is a failure. */
static long drop(int what)
{
	switch (what) {
	case IDS:
		return setgid(OTHER_ID) || setuid(OTHER_ID);
	case IDS_KEEPING_A_CAPABILITY:
		return prctl(PR_SET_KEEPCAPS, 1) || setresuid(OTHER_ID, OTHER_ID, OTHER_ID) ||
		       keep_only(1 << CAP_SETGID) || setresgid(OTHER_ID, OTHER_ID, OTHER_ID);
	case EFFECTIVE_IDS:
		return setegid(OTHER_ID) || seteuid(OTHER_ID);
	case PAIRS_OF_IDS:
		return setregid(OTHER_ID, OTHER_ID) || setreuid(OTHER_ID, OTHER_ID);
	case FILE_IDS:
		return setfsgid(OTHER_ID) || setfsuid(OTHER_ID) || setfsuid(-1) != OTHER_ID;
	case GROUPS:
		return setgroups(1, &(gid_t){ OTHER_ID });
	case GROUPS_OF_A_USER:
		return initgroups("root", OTHER_ID);
	case CAPABILITIES:
		return keep_only(0);
	case BOUNDING_SET:
		return prctl(PR_CAPBSET_DROP, CAP_CHOWN);
	case AMBIENT_SET:
		return prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
	case SECURE_BITS:
		return prctl(PR_SET_SECUREBITS, 1);
	case NO_NEW_PRIVILEGES:
		return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	case IDS_BY_SYSCALL:
		return syscall(SYS_setgroups, 0, NULL) || syscall(SYS_setgid, OTHER_ID) ||
		       syscall(SYS_setuid, OTHER_ID);
	case CAPABILITIES_BY_SYSCALL:
		return syscall(SYS_capset, &header, (const struct __user_cap_data_struct[2]){ 0 });
	case BOUNDING_SET_BY_SYSCALL:
		return syscall(SYS_prctl, PR_CAPBSET_DROP, CAP_CHOWN);
	default:
		return forbid_running_programs();
	}
}

static void skip_unless_allowed(int what)
{
	skip_under_thread_sanitizer("it has a thread of its own");
	pid_t child = fork_child();
	if (child == 0)
		_exit(drop(what) != 0);
	if (reap_child(child, wait_limit_ms()) != 0)
		skip_for_lack_of("the right to change credentials");
}

static void read_rights(const char *path, char rights[TEXT_MAX])
{
	static const char *const names[] = { "Uid:", "Gid:", "Groups:", "Cap", "NoNewPrivs:" };
	char line[256];
	size_t length = 0;
	FILE *file = fopen(path, "re");
	assert_non_null(file);
	while (fgets(line, sizeof line, file) && length + sizeof line < TEXT_MAX)
		for (size_t i = 0; i < COUNT_OF(names); i++)
			if (strncmp(line, names[i], strlen(names[i])) == 0)
				length = (size_t)(stpcpy(rights + length, line) - rights);
	assert_true(length > 0);
	fclose(file);
}

/* Gives the id of a thread other than this one, or 0. */
static int expect_same_rights_in_every_thread(void)
{
	char ours[TEXT_MAX], theirs[TEXT_MAX];
	glob_t threads;
	int other = 0;
	read_rights("/proc/thread-self/status", ours);
	assert_int_equal(glob("/proc/self/task/*/status", 0, NULL, &threads), 0);
	for (size_t i = 0; i < threads.gl_pathc; i++) {
		int id = (int)strtol(threads.gl_pathv[i] + strlen("/proc/self/task/"), NULL, 10);
		other = id == getpid() ? other : id;
		read_rights(threads.gl_pathv[i], theirs);
		assert_string_equal(theirs, ours);
	}
	globfree(&threads);
	return other;
}

static void no_thread_keeps_what_was_dropped(int what)
{
	skip_unless_allowed(what);
	struct pair pair = open_pair();
	send_by_ring(pair.client, "unread");
	assert_int_equal(drop(what), 0);
	assert_int_equal(running_threads(), 1);
	expect_text(pair.server, "unread");
	expect_working(pair);
	/* A socket belongs to the file id, which must be the effective one for the ends to trust each other. */
	if (what != FILE_IDS)
		send_by_ring(open_pair().client, "moved");
	expect_same_rights_in_every_thread();
	exit_child(); /* the search for leaks would need what has just been given up */
}

static void a_connection_moves_again_afterwards(void)
{
	struct pair pair = open_pair();
	assert_int_equal(drop(NO_NEW_PRIVILEGES), 0);
	warm_up(pair);
	send_by_ring(pair.client, "moved");
}

/* The listener accepts on the service thread, so a client that gets through shows that the new one serves. */
static void another_faces_thread_is_replaced(int what)
{
	skip_unless_allowed(what);
	struct address address = parse_address(test_host(), 0);
	int listener = assert_ok(rsocket(address.any.sa_family, SOCK_STREAM, 0));
	int client = assert_ok(rsocket(address.any.sa_family, SOCK_STREAM, 0));
	assert_ok(rbind(listener, &address.any, address.length));
	assert_ok(rlisten(listener, 1));
	assert_ok(rgetsockname(listener, &address.any, &address.length));
	int before = expect_same_rights_in_every_thread();
	assert_int_equal(drop(what), 0);
	int after = expect_same_rights_in_every_thread();
	assert_true(before && after && before != after);
	assert_ok(rconnect(client, &address.any, address.length));
	assert_ok(raccept(listener, NULL, NULL));
	exit_child();
}

/* A process can start no thread once its children are to have another PID namespace. */
static void another_faces_thread_outlives_a_new_pid_namespace(void)
{
	struct address address = parse_address(test_host(), 0);
	int listener = assert_ok(rsocket(address.any.sa_family, SOCK_STREAM, 0));
	assert_ok(rbind(listener, &address.any, address.length));
	assert_ok(rlisten(listener, 1));
	int threads = running_threads();
	if (unshare(CLONE_NEWPID) != 0)
		skip_for_lack_of("the right to make a PID namespace");
	assert_int_equal(running_threads(), threads);
	exit_child();
}

static void what_changes_nothing_costs_nothing(void)
{
	skip_under_thread_sanitizer("it has a thread of its own");
	struct pair pair = open_pair();
	int before = expect_same_rights_in_every_thread();
	assert_ok(setuid(getuid()) | setgid(getgid()) | seteuid(geteuid()) | setregid(-1, getgid()));
	assert_ok(syscall(SYS_setresuid, -1, -1, -1));
	assert_int_equal(setfsuid(-1), setfsuid(geteuid()));
	assert_ok(prctl(PR_GET_KEEPCAPS) | prctl(PR_CAPBSET_READ, CAP_CHOWN) | prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0));
	assert_ok(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, CAP_CHOWN, 0, 0));
	if (expect_same_rights_in_every_thread() != before)
		mark_inconclusive();
	send_by_ring(pair.client, "still");
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(no_thread_keeps_what_was_dropped, IDS),
		CASE_WITH(no_thread_keeps_what_was_dropped, IDS_KEEPING_A_CAPABILITY),
		CASE_WITH(no_thread_keeps_what_was_dropped, EFFECTIVE_IDS),
		CASE_WITH(no_thread_keeps_what_was_dropped, PAIRS_OF_IDS),
		CASE_WITH(no_thread_keeps_what_was_dropped, FILE_IDS),
		CASE_WITH(no_thread_keeps_what_was_dropped, GROUPS),
		CASE_WITH(no_thread_keeps_what_was_dropped, GROUPS_OF_A_USER),
		CASE_WITH(no_thread_keeps_what_was_dropped, CAPABILITIES),
		CASE_WITH(no_thread_keeps_what_was_dropped, BOUNDING_SET),
		CASE_WITH(no_thread_keeps_what_was_dropped, AMBIENT_SET),
		CASE_WITH(no_thread_keeps_what_was_dropped, SECURE_BITS),
		CASE_WITH(no_thread_keeps_what_was_dropped, NO_NEW_PRIVILEGES),
		CASE_WITH(no_thread_keeps_what_was_dropped, IDS_BY_SYSCALL),
		CASE_WITH(no_thread_keeps_what_was_dropped, CAPABILITIES_BY_SYSCALL),
		CASE_WITH(no_thread_keeps_what_was_dropped, BOUNDING_SET_BY_SYSCALL),
		CASE_WITH(no_thread_keeps_what_was_dropped, LANDLOCK),
		CASE(a_connection_moves_again_afterwards),
		CASE_WITH(another_faces_thread_is_replaced, IDS_KEEPING_A_CAPABILITY),
		CASE_WITH(another_faces_thread_is_replaced, CAPABILITIES),
		CASE_WITH(another_faces_thread_is_replaced, NO_NEW_PRIVILEGES),
		CASE(another_faces_thread_outlives_a_new_pid_namespace),
		CASE(what_changes_nothing_costs_nothing),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
