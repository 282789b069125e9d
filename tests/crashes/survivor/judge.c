/* The survivor campaign, for plain sockets. In each round a victim is stopped or killed at a chosen step, and its peer
 * must still get what kernel TCP would give it. The judge plays the rounds, and makes no connection itself.
 *
 * With --rounds FIRST COUNT [PATIENCE_MS] it plays just those, and goes on after a fault. */
#include "crashes/survivor/board.h"
#include "crashes/survivor/tracer.h"
#include "support/suite.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SOME_ROUNDS "--rounds"

enum { LOOK_US = 200, REPLAY_US = 1000 };

static pid_t victim, survivor; /* the survivor leads a process group, which has its successors */
static bool has_children;
static const char *fault;
static int round_limit_ms;
static sigset_t child_signal;

static struct {
	int rounds, faults, excused;
	int at_count, on_ring, with_bytes_in_ring;
	size_t bytes;
} tally;

static int64_t now_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void take_events(void)
{
	struct round *round = &board->round;
	int status;
	pid_t id;
	while ((id = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
		bool is_victims = tracer_take(id, status);
		if (WIFSTOPPED(status))
			continue;
		if (id == victim)
			round->is_dead = true;
		if (status != 0 && !(is_victims && round->kill_is_imminent && status == SIGKILL) && !fault)
			fault = round->has_fault ? round->fault : "a process has crashed, or failed an assertion";
	}
	has_children = id == 0;
}

/* Once there is a fault, it waits for nothing. */
static void wait_until(bool (*holds)(void), const char *hang)
{
	int64_t deadline = now_ms() + round_limit_ms;
	for (take_events(); !fault && !holds(); take_events()) {
		if (now_ms() > deadline)
			fault = hang;
		sigtimedwait(&child_signal, NULL, &(struct timespec){ .tv_nsec = LOOK_US * 1000L });
	}
}

static bool is_time_to_strike(void)
{
	static int last_count;
	static int64_t since;
	bool may_rest = board->round.victim.has_sent_burst;
	if (tracer_count() != last_count || !may_rest)
		since = now_us();
	last_count = tracer_count();
	return board->round.is_dead || last_count >= plan()->count || (may_rest && now_us() - since > plan()->idle_us);
}

static bool is_dead(void)
{
	return board->round.is_dead;
}

static bool is_halted_or_dead(void)
{
	return tracer_has_halted() || is_dead();
}

/* All that needs nothing of a stopped peer. */
static bool survivor_has_caught_up(void)
{
	const struct round *round = &board->round;
	const struct survivor_record *record = &round->survivor;
	bool is_greeted = round->victim.last_ping && round->victim.counts.accepted >= (size_t)round->victim.last_ping;
	if (record->is_done || reader_depends_on_sender())
		return true;
	return !round->victim.has_ended && record->counts.received >= round->victim.counts.accepted &&
	       (record->reader_has_begun || !is_greeted);
}

static bool all_have_ended(void)
{
	return !has_children;
}

static bool has_zero_linger(int fd)
{
	struct linger linger = { 0 };
	raw_call(SYS_getsockopt, fd, SOL_SOCKET, SO_LINGER, (long)&linger, (long)&(socklen_t){ sizeof linger });
	return linger.l_onoff && !linger.l_linger;
}

/* The proof of the path is the kernel's own count of what the halted victim has given to TCP. */
static void inspect_victim(void)
{
	struct victim_record *record = &board->round.victim;
	int process = assert_ok(raw_call(SYS_pidfd_open, victim, 0));
	int fd = (int)raw_call(SYS_pidfd_getfd, process, record->fd, 0);
	assert_true(fd >= 0 || errno == EBADF);
	record->halted_with_nothing_to_replay = !has_zero_linger(fd);
	/* After a close, the number may be another file's. */
	if (record->reached_ring && !(plan()->last_action >= CLOSES && record->is_ending)) {
		uint64_t by_tcp = tcp_bytes_sent(fd) - record->pings_by_tcp;
		tally.on_ring += by_tcp == 0;
		tally.with_bytes_in_ring += board->round.survivor.counts.received + by_tcp < record->counts.accepted;
	}
	raw_call(SYS_close, fd);
	raw_call(SYS_close, process);
}

static void strike(void)
{
	struct round *round = &board->round;
	wait_until(is_time_to_strike, "a hang before the strike");
	tracer_halt();
	wait_until(is_halted_or_dead, "the victim does not halt");
	if (!is_dead() && !fault)
		inspect_victim();
	tally.at_count += tracer_count() >= plan()->count;
	round->sent_before_strike = round->survivor.counts.accepted;
	round->is_struck = true;
	if (plan()->failure != KILLED) {
		wait_until(survivor_has_caught_up, "the survivor waits for its stopped peer");
		sleep_us(plan()->idle_us % REPLAY_US);
	}
	if (is_dead())
		return;
	if (plan()->failure == STOPPED_THEN_CONTINUED) {
		assert_ok(sem_post(&round->continuation));
		tracer_release();
	} else {
		round->kill_is_imminent = true;
		assert_ok(kill(victim, SIGKILL));
	}
}

static pid_t start_end(void (*play)(void))
{
	pid_t child = fork_amid_threads();
	if (child == 0) {
		assert_ok(setpgid(0, 0));
		assert_ok(sigprocmask(SIG_UNBLOCK, &child_signal, NULL));
		play();
	}
	setpgid(child, child); /* whichever runs first */
	return child;
}

static void end_everyone(void)
{
	if (!is_dead())
		kill(victim, SIGKILL);
	if (has_children)
		kill(-survivor, SIGKILL);
	while (waitpid(-1, NULL, __WALL) > 0)
		continue;
}

static void describe_round(void)
{
	const struct round *round = &board->round;
	const struct survivor_record *record = &round->survivor;
	fprintf(stderr, "round %d: %s\n", plan()->round, fault);
	print_plan(stderr, plan());
	fprintf(stderr, "  struck at count %d%s: sent %zu (offered %zu), read %zu%s\n", tracer_count(),
	        round->victim.has_ended   ? ", after its ending"
	        : round->victim.is_ending ? ", in its ending"
	                                  : "",
	        round->victim.counts.accepted, round->victim.counts.offered, round->victim.counts.received,
	        round->victim.is_reading ? " and reading" : "");
	fprintf(stderr, "  the survivor sent %zu, read %zu, and %s; events seen %#x, missed %#x\n",
	        record->counts.accepted, record->counts.received,
	        record->ending    ? strerrorname_np(record->ending)
	        : record->is_done ? "end-of-file"
	                          : "no ending",
	        record->events_seen, record->events_missed);
	if (record->afterwards.was_probed)
		fprintf(stderr, "  then recv gave %d, poll %#x, SO_ERROR %d, send %d\n", record->afterwards.read_result,
		        record->afterwards.events, record->afterwards.error, record->afterwards.send_result);
	fprintf(stderr, "  to repeat: SHUNT_TEST_PATH=%s SHUNT_EAGER=1 SHUNT_TEST_SEED=%u %s " SOME_ROUNDS " %d 1\n",
	        test_path(), test_seed(), program_invocation_name, plan()->round);
}

static void play_round(int number)
{
	struct round *round = &board->round;
	bool was_excused = false;
	memset(round, 0, sizeof *round);
	assert_ok(sem_init(&round->continuation, true, 0));
	make_plan(&round->plan, number);
	fault = NULL;
	has_children = true;
	victim = start_end(play_victim);
	survivor = start_end(play_survivor);
	if (!tracer_attach(victim, plan()->counts_steps, plan()->count)) {
		end_everyone();
		skip_for_lack_of("the right to trace a child");
	}
	round->is_traced = true;
	strike();
	wait_until(all_have_ended, "the survivor never meets the ending");
	end_everyone();
	if (!fault)
		fault = find_fault(&was_excused);
	if (fault)
		describe_round();
	tally.rounds++;
	tally.faults += fault != NULL;
	tally.excused += was_excused;
	tally.bytes += round->survivor.counts.received;
}

static void map_board(int fd)
{
	board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	assert_ptr_not_equal(board, MAP_FAILED);
	board->fd = fd;
}

static void prepare(void)
{
	enter_private_network(); /* a dead end's port must not lead to another program */
	if (raw_call(SYS_pidfd_getfd, -1, 0, 0) < 0 && errno != EBADF)
		skip_for_lack_of("pidfd_getfd");
	int fd = assert_ok(memfd_create("board", 0));
	assert_ok(ftruncate(fd, sizeof *board));
	map_board(fd);
	board->has_ipv6 = has_ipv6_loopback();
	assert_ok(prctl(PR_SET_CHILD_SUBREAPER, 1));
	sigaddset(&child_signal, SIGCHLD);
	assert_ok(sigprocmask(SIG_BLOCK, &child_signal, NULL));
	pattern_at(0); /* made once, for every end */
}

static void report(int64_t began)
{
	printf("survivors on %s, seed %u: %d rounds in %.1f s, %zu MiB checked, %d faults\n", test_path(), test_seed(),
	       tally.rounds, (double)(now_ms() - began) / 1000, tally.bytes / MIB, tally.faults);
	printf("  struck at their count %d, on the ring %d, with unread bytes that TCP did not have %d\n",
	       tally.at_count, tally.on_ring, tally.with_bytes_in_ring);
	printf("  %d foreign readers were reset by a sender that was killed before its replay\n", tally.excused);
}

static void the_survivor_gets_what_tcp_gives(int failure)
{
	int64_t began = now_ms();
	prepare();
	for (int i = 0; i < scaled(100, 3400) && !tally.faults; i++)
		play_round(i * FAILURES + failure);
	report(began);
	assert_int_equal(tally.faults, 0);
	if (on_preload() && (tally.on_ring * 4 < tally.rounds || tally.with_bytes_in_ring * 6 < tally.rounds))
		mark_inconclusive();
}

static int number_in(const char *word)
{
	return (int)strtol(word, NULL, 10);
}

static int play_some_rounds(int first, int count)
{
	int64_t began = now_ms();
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	prepare();
	for (int i = 0; i < count; i++)
		play_round(first + i);
	report(began);
	return tally.faults ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(the_survivor_gets_what_tcp_gives, KILLED),
		CASE_WITH(the_survivor_gets_what_tcp_gives, STOPPED_THEN_KILLED),
		CASE_WITH(the_survivor_gets_what_tcp_gives, STOPPED_THEN_CONTINUED),
	};
	round_limit_ms = argc > 4 ? number_in(argv[4]) : wait_limit_ms();
	if (argc < 4)
		return run_cases(cases, COUNT_OF(cases), argc, argv);
	choose_calls();
	if (strcmp(argv[1], SOME_ROUNDS) == 0)
		return play_some_rounds(number_in(argv[2]), number_in(argv[3]));
	map_board(number_in(argv[2]));
	play_successor(argv[1], number_in(argv[3]));
}
