#include "actors.h"

#include "actor/actor.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { POLL_INTERVAL_US = 100, IDLE_CHECKS = 3 };

static struct control *control;
static int pidfds[PROCESSES];
static int time_limit_ms;

static void place(int fd, int number)
{
	if (fd < 0 || dup2(fd, number) < 0)
		give_up("a descriptor for the actors");
	close(fd);
}

void actors_prepare(void)
{
	place(memfd_create("control", 0), CONTROL_FD);
	if (ftruncate(CONTROL_FD, sizeof *control) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
		give_up("the control block");
	control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, CONTROL_FD, 0);
	if (control == MAP_FAILED)
		give_up("mmap");
}

static struct mailbox *mailbox_of(int process, int thread)
{
	return &control->mailboxes[process * THREADS + thread];
}

static void spawn(int process, const char *preload)
{
	pid_t child = fork();
	if (child < 0)
		give_up("fork");
	if (child == 0) {
		if (preload)
			setenv("LD_PRELOAD", preload, 1);
		setenv("SHUNT_EAGER", "1", 1);
		actor_exec(process);
		give_up("exec");
	}
	mailbox_of(process, 0)->process_id = child;
}

bool actors_start(const char *preload, int hang_timeout_ms)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) < 0)
		give_up("socketpair");
	place(pair[0], PASS_IN_FD);
	place(pair[1], PASS_OUT_FD);
	place(eventfd(0, EFD_NONBLOCK), OTHER_FD);
	memset(control, 0, sizeof *control);
	memset(pidfds, -1, sizeof pidfds);
	time_limit_ms = hang_timeout_ms;
	spawn(0, preload);
	spawn(1, preload);
	return actors_await_start(0) && actors_await_start(1);
}

void actors_signal_process(int process, int signal)
{
	/* Nobody is reaped before the run is over, so the id is still this process's. */
	pid_t id = mailbox_of(process, 0)->process_id;
	if (id > 0)
		kill(id, signal);
}

void actors_kill_all(void)
{
	for (int process = 0; process < PROCESSES; process++) {
		actors_signal_process(process, SIGKILL);
		if (pidfds[process] >= 0)
			close(pidfds[process]);
	}
	while (wait(NULL) > 0)
		continue;
}

void actors_order(int actor, const struct order *order)
{
	struct mailbox *box = &control->mailboxes[actor];
	box->order = *order;
	box->outcome = (struct outcome){ 0 };
	kernel_store_and_wake(&box->turn, TURN_ORDERED);
}

const struct outcome *actors_outcome(int actor)
{
	return &control->mailboxes[actor].outcome;
}

void actors_signal(int actor, int signal)
{
	tgkill(control->mailboxes[actor].process_id, control->mailboxes[actor].thread_id, signal);
}

/* The letter that ps shows. A thread that has gone counts as a zombie. */
static char state_of(pid_t process_id, pid_t thread_id)
{
	char text[128];
	snprintf(text, sizeof text, "/proc/%d/task/%d/stat", process_id, thread_id);
	int fd = open(text, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return 'Z';
	ssize_t size = read(fd, text, sizeof text);
	close(fd);
	const char *name_end = size > 2 ? memrchr(text, ')', (size_t)size - 2) : NULL;
	if (!name_end)
		return 'Z';
	return name_end[2];
}

static bool is_asleep(const struct mailbox *box)
{
	return state_of(box->process_id, box->thread_id) == 'S';
}

/* The check covers a preload's own threads too. */
static bool all_threads_are(int process, const char *states)
{
	char path[32];
	pid_t id = mailbox_of(process, 0)->process_id;
	snprintf(path, sizeof path, "/proc/%d/task", id);
	DIR *folder = opendir(path);
	if (!folder)
		return true;
	bool all_are = true;
	for (const struct dirent *entry; all_are && (entry = readdir(folder));)
		all_are =
			entry->d_name[0] == '.' || strchr(states, state_of(id, (pid_t)strtol(entry->d_name, NULL, 10)));
	closedir(folder);
	return all_are;
}

bool actors_await_stop(int process)
{
	for (long slept_us = 0; slept_us < time_limit_ms * 1000L; slept_us += POLL_INTERVAL_US) {
		if (all_threads_are(process, "TZ"))
			return true;
		usleep(POLL_INTERVAL_US);
	}
	return false;
}

bool actors_await_idle(void)
{
	/* One look is not enough: a thread may wake another that has been seen already, and then sleep. */
	int checks_left = IDLE_CHECKS * PROCESSES;
	for (long slept_us = 0; checks_left > 0 && slept_us < time_limit_ms * 1000L;) {
		if (all_threads_are(--checks_left % PROCESSES, "STZ"))
			continue;
		checks_left = IDLE_CHECKS * PROCESSES;
		slept_us += POLL_INTERVAL_US;
		usleep(POLL_INTERVAL_US);
	}
	return checks_left == 0;
}

static bool has_exited(int process, int timeout_ms)
{
	return poll(&(struct pollfd){ pidfds[process], POLLIN, 0 }, 1, timeout_ms) > 0;
}

enum state actors_await(int actor, bool may_sleep, int signal)
{
	struct mailbox *box = &control->mailboxes[actor];
	/* The time-out counts sleeps rather than reading a clock, so a machine that stops for a while does not use it
	 * up. */
	long sleep_us = may_sleep ? 20 : 10000;
	for (long slept_us = 0; slept_us < time_limit_ms * 1000L; slept_us += sleep_us) {
		uint32_t turn = box->turn;
		if (turn == TURN_DONE)
			return STATE_DONE;
		if (may_sleep && turn == TURN_CALLING && is_asleep(box) && box->turn == TURN_CALLING)
			return STATE_BLOCKED;
		if (slept_us && has_exited(actor / THREADS, 0))
			return STATE_DEAD;
		if (slept_us && signal)
			actors_signal(actor, signal);
		kernel_sleep_on(&box->turn, turn, sleep_us);
		sleep_us += sleep_us < 10000 ? sleep_us / 2 : 0;
	}
	return STATE_BLOCKED;
}

void actors_expect(int process, int parent)
{
	memmove(control->fds[process], control->fds[parent], sizeof control->fds[process]);
	for (int thread = 0; thread < THREADS; thread++)
		mailbox_of(process, thread)->turn = TURN_ABSENT;
}

bool actors_await_start(int process)
{
	for (int thread = 0; thread < THREADS; thread++)
		if (actors_await(process * THREADS + thread, false, 0) != STATE_DONE)
			return false;
	if (pidfds[process] < 0)
		pidfds[process] = (int)syscall(SYS_pidfd_open, mailbox_of(process, 0)->process_id, 0);
	if (pidfds[process] < 0)
		give_up("pidfd_open");
	return true;
}

bool actors_await_exit(int process)
{
	return has_exited(process, time_limit_ms);
}

void actors_flip_other(void)
{
	eventfd_t value;
	if (eventfd_read(OTHER_FD, &value) < 0)
		eventfd_write(OTHER_FD, 1);
}
