/* A forked child needs nothing of its parent to use the socket that it has inherited. */
#include "preload/harness/suite.h"

#include <sys/prctl.h>

enum parent_state { EXITED, KILLED, STOPPED, PARENT_STATES };
enum first_use { READS, WRITES, POLLS, EPOLLS, FLOODS, SHUTS_DOWN, NOTHING };
enum { FLOOD = MIB };

static enum parent_state parent_state;
static enum first_use first_use;
static struct gate forked, may_exit, parent_is_gone;
static _Atomic pid_t *orphan;

static void carry_on(int fd)
{
	if (first_use == POLLS || first_use == EPOLLS)
		assert_int_equal(wait_for_any(first_use == POLLS ? IN_POLL : IN_EPOLL, &fd, 1, POLLIN, wait_limit_ms()),
		                 1);
	if (first_use == WRITES)
		send_text(fd, "child");
	if (first_use == FLOODS)
		send_pattern(fd, 0, FLOOD);
	if (first_use == SHUTS_DOWN)
		assert_ok(shutdown(fd, SHUT_WR));
	expect_text(fd, "before after");
	if (first_use != SHUTS_DOWN)
		echo(fd);
}

/* The fork leaves bytes unread both ways, unless the child is to read none. */
static void fork_an_orphan(int fd)
{
	send_text(fd, "parent");
	if (first_use != NOTHING)
		await_bytes(fd, strlen("before "));
	expect_on_ring(fd);
	if (fork_child() == 0) {
		assert_ok(prctl(PR_SET_PDEATHSIG, 0));
		alarm((unsigned)case_limit_ms() / 1000); /* nothing else would end it if the case failed */
		*orphan = getpid();
		open_gate(forked);
		pass_gate(parent_is_gone);
		if (first_use != NOTHING)
			carry_on(fd);
		exit_child();
	}
	pass_gate(may_exit);
}

static struct peer start_orphan(int variant)
{
	parent_state = variant % PARENT_STATES;
	first_use = variant / PARENT_STATES;
	forked = new_gate();
	may_exit = new_gate();
	parent_is_gone = new_gate();
	orphan = shared_memory(sizeof *orphan);
	assert_ok(prctl(PR_SET_CHILD_SUBREAPER, 1));
	struct peer parent = start_warm_peer(NULL, fork_an_orphan);
	if (first_use != NOTHING)
		send_text(parent.fd, "before ");
	pass_gate(forked);
	if (parent_state == EXITED) {
		open_gate(may_exit);
		expect_success(parent.pid);
	} else {
		(parent_state == KILLED ? kill_child : stop_child)(parent.pid);
	}
	open_gate(parent_is_gone);
	return parent;
}

/* A stopped parent holds the socket open, and its child is ours to reap only once it has died. */
static void expect_clean_end(struct peer parent)
{
	if (parent_state == STOPPED)
		kill_child(parent.pid);
	expect_success(*orphan);
	expect_end(parent.fd);
}

static void a_child_carries_on(int variant)
{
	struct peer parent = start_orphan(variant);
	expect_text(parent.fd, "parent");
	if (first_use == WRITES)
		expect_text(parent.fd, "child");
	if (first_use == FLOODS)
		expect_pattern(parent.fd, 0, FLOOD);
	if (first_use == SHUTS_DOWN)
		expect_end(parent.fd);
	send_text(parent.fd, "after");
	if (first_use != SHUTS_DOWN) {
		ping(parent.fd, 50);
		assert_ok(shutdown(parent.fd, SHUT_WR));
	}
	expect_clean_end(parent);
}

static void a_child_that_only_exits_loses_nothing_of_its_parents(int how)
{
	struct peer parent = start_orphan(NOTHING * PARENT_STATES + how);
	if (parent_state == STOPPED)
		kill_child(parent.pid);
	expect_success(*orphan);
	expect_text(parent.fd, "parent");
	expect_end(parent.fd);
}

/* clang-format off */
#define CHILD(use, how) { "a_child_carries_on/" #use "/" #how, .run_with = a_child_carries_on, (use) * PARENT_STATES + (how) }
/* clang-format on */
#define AFTER_EACH_PARENT_STATE(use) CHILD(use, EXITED), CHILD(use, KILLED), CHILD(use, STOPPED)

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		AFTER_EACH_PARENT_STATE(READS),
		AFTER_EACH_PARENT_STATE(WRITES),
		AFTER_EACH_PARENT_STATE(POLLS),
		AFTER_EACH_PARENT_STATE(EPOLLS),
		AFTER_EACH_PARENT_STATE(FLOODS),
		AFTER_EACH_PARENT_STATE(SHUTS_DOWN),
		CASE_WITH(a_child_that_only_exits_loses_nothing_of_its_parents, EXITED),
		CASE_WITH(a_child_that_only_exits_loses_nothing_of_its_parents, KILLED),
		CASE_WITH(a_child_that_only_exits_loses_nothing_of_its_parents, STOPPED),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
