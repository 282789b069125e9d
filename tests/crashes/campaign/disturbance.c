/* An end brings its disturbance on itself. A kernel timer strikes within microseconds of its mark, which a judge that
 * must first be scheduled could not. */
#include "crashes/campaign/board.h"
#include "support/suite.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FLOOD_SIGNALS = 300, FLOOD_PERIOD_MIN_US = 20, FLOOD_PERIODS_US = 100 };

static const struct part *part;
static int own_side;
static timer_t timer;
static pthread_t thread;
static bool has_timer, has_thread;
static atomic_int signals_left;

static struct timespec microseconds(int count)
{
	return (struct timespec){ count / 1000000, count % 1000000 * 1000L };
}

static void sleep_us(int count)
{
	struct timespec left = microseconds(count);
	while (nanosleep(&left, &left) != 0)
		continue;
}

static void signal_after(int number, int delay_us, int period_us)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = number };
	assert_ok(timer_create(CLOCK_MONOTONIC, &event, &timer));
	has_timer = true;
	assert_ok(
		timer_settime(timer, 0, &(struct itimerspec){ microseconds(period_us), microseconds(delay_us) }, NULL));
}

/* The flood of signals ends by itself, since a slow host could otherwise do nothing but handle it. */
static void on_flood(int number)
{
	(void)number;
	if (--signals_left == 0)
		timer_settime(timer, 0, &(struct itimerspec){ 0 }, NULL);
}

static void flood(void)
{
	struct sigaction action = { .sa_handler = on_flood, .sa_flags = part->duration_us % 2 ? SA_RESTART : 0 };
	assert_ok(sigaction(SIGUSR1, &action, NULL));
	signals_left = FLOOD_SIGNALS;
	signal_after(SIGUSR1, part->delay_us, FLOOD_PERIOD_MIN_US + part->duration_us % FLOOD_PERIODS_US);
}

static _Noreturn void replace_program(void)
{
	char fd[16];
	snprintf(fd, sizeof fd, "%d", board->fd);
	execl("/proc/self/exe", program_invocation_name, AFTER_EXEC, fd, own_side ? "1" : "0", NULL);
	fail_msg("exec failed: %s", strerror(errno));
	abort();
}

/* The child holds copies of everything for a while, and uses none. */
static void fork_bystander(void)
{
	int status;
	pid_t child = assert_ok(fork());
	if (child == 0) {
		sleep_us(part->duration_us);
		(part->duration_us % 2 ? exit : _exit)(EXIT_SUCCESS);
	}
	assert_ok(waitpid(child, &status, 0));
	assert_int_equal(status, 0);
}

static void *strike(void *unused)
{
	sleep_us(part->delay_us);
	if (part->disturbance == REPLACED)
		replace_program();
	if (part->disturbance == EXITED)
		(part->duration_us % 2 ? exit : _exit)(EXIT_SUCCESS);
	fork_bystander();
	return unused;
}

/* Returns in the child alone. */
static void hand_down(struct record *record, int fd)
{
	pid_t child = assert_ok(fork());
	record->successor = child ? child : getpid();
	if (child == 0)
		return;
	if (part->disturbance == ORPHANED) {
		signal_after(SIGKILL, part->duration_us, 0);
		wait_to_be_killed();
	}
	if (part->delay_us % 2)
		assert_ok(net.close(fd));
	sleep_us(part->duration_us);
	exit(EXIT_SUCCESS);
}

bool start_disturbance(int side)
{
	own_side = side;
	part = &board->plan.parts[side];
	switch (part->disturbance) {
	case KILLED:
		signal_after(SIGKILL, part->delay_us, 0);
		return false;
	case STOPPED:
	case STOPPED_AND_KILLED:
		signal_after(SIGSTOP, part->delay_us, 0);
		return false;
	case FLOODED:
		flood();
		return false;
	case HANDED_DOWN:
	case ORPHANED:
		hand_down(&board->slots[side].record, board->slots[side].role.fd);
		return true;
	case KEPT_ACROSS_EXEC:
		assert_ok(fcntl(board->slots[side].role.fd, F_SETFD, 0));
		replace_program();
	default:
		has_thread = true;
		assert_int_equal(pthread_create(&thread, NULL, strike, NULL), 0);
		return false;
	}
}

void finish_disturbance(int side)
{
	enum disturbance disturbance = board->plan.parts[side].disturbance;
	if (disturbance == KILLED || disturbance == STOPPED_AND_KILLED)
		wait_to_be_killed();
	if (disturbance == STOPPED)
		eventually(board->slots[side].record.was_continued);
	if (has_thread)
		assert_int_equal(pthread_join(thread, NULL), 0);
	if (has_timer) {
		signals_left = -1;
		assert_ok(timer_delete(timer));
	}
	has_thread = has_timer = false;
}
