#include "starvation/harness/trial.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum round { STARVED, RECOVERED, ROUNDS };
enum stage { PLAYING, LISTENING, FINISHED, TORN_DOWN, LEAK_CHECKED };
enum { FIRST_PORT = 10000, PORTS = 10000, SETTLING_MS = 100 };

struct progress {
	_Atomic uint32_t stage;
	atomic_bool gave_up;
	_Atomic size_t sent;
	const char *last_call;
};

/* Shared by both ends and the campaign. */
static struct shared_state {
	struct progress progress[ROUNDS][ROLES];
	char announcement[ROUNDS][ANNOUNCEMENT_MAX];
	struct trial_result result;
} * shared_state;

static const struct trial *trial;
static unsigned trials_run;
static enum role role;
static enum round round_now;

static struct progress *own(void)
{
	return &shared_state->progress[round_now][role];
}

static struct progress *peer(void)
{
	return &shared_state->progress[round_now][!role];
}

static void reach(enum stage stage)
{
	own()->stage = stage;
	raw_call(SYS_futex, (long)&own()->stage, FUTEX_WAKE, 1);
}

static void await_peer(enum stage stage)
{
	for (uint32_t seen; (seen = peer()->stage) < stage;)
		raw_call(SYS_futex, (long)&peer()->stage, FUTEX_WAIT, seen);
}

int errno_or_unknown(void)
{
	return errno ? errno : ENOMSG;
}

static bool names_a_shortage(int error)
{
	return error == ENOMEM || error == ENOBUFS || error == EMFILE || error == ENOSPC;
}

static bool names_a_lost_peer(int error)
{
	return error == ECONNRESET || error == ECONNREFUSED || error == ECONNABORTED || error == EPIPE ||
	       error == ENOTCONN || error == ETIMEDOUT ||
	       (error == ENOENT && peer_gave_up()); /* the peer has deregistered its region */
}

static bool may_fail(void)
{
	return round_now == STARVED && trial->shortage.kind != NOTHING && !is_sandbox(trial->shortage.kind) &&
	       !on_preload();
}

bool check_outcome(int error, const char *call)
{
	own()->last_call = call;
	if (error && !(may_fail() && (names_a_lost_peer(error) || (role == trial->victim && names_a_shortage(error)))))
		fail_msg("%s gave: %s", call, strerror(error));
	return !error;
}

bool has_everything(void)
{
	return trial->shortage.kind == NOTHING || (round_now == RECOVERED && !is_sandbox(trial->shortage.kind));
}

bool shortage_is_temporary(void)
{
	return !is_sandbox(trial->shortage.kind);
}

bool must_be_fast(void)
{
	enum shortage_kind kind = trial->shortage.kind;
	if (is_sandbox(kind))
		return kind != MEMFD && !(on_preload() && kind == NETLINK);
	return has_everything();
}

void expect_path(const char *path)
{
	if (must_be_fast())
		assert_string_equal(path, test_path());
}

static bool begins_late(void)
{
	return on_preload() && trial->shortage.kind == DESCRIPTORS;
}

void note_descriptors_opened(void)
{
	if (round_now == STARVED && begins_late())
		shortage_begin();
}

uint16_t fresh_port(void)
{
	return FIRST_PORT + (trials_run * ROUNDS + round_now) % PORTS;
}

void announce_listening(const char *text)
{
	snprintf(shared_state->announcement[round_now], ANNOUNCEMENT_MAX, "%s", text);
	reach(LISTENING);
}

const char *await_listening(void)
{
	await_peer(LISTENING);
	return peer_gave_up() ? NULL : shared_state->announcement[round_now];
}

bool peer_gave_up(void)
{
	return peer()->gave_up;
}

bool peer_is_finished(void)
{
	return peer()->stage >= FINISHED;
}

bool finish_together(void)
{
	reach(FINISHED);
	await_peer(FINISHED);
	return true;
}

void count_sent(size_t bytes)
{
	own()->sent += bytes;
}

size_t sent_by_peer(void)
{
	return peer()->sent;
}

/* Runs in a thread that then exits, so that the leak check covers the library's per-thread state too. */
static void *play_rounds(void *unused)
{
	for (enum round round = STARVED; round < ROUNDS; round++) {
		round_now = round;
		if (round == STARVED && !begins_late())
			shortage_begin();
		own()->gave_up = !trial->scenario->play[role]();
		assert_true(!own()->gave_up || may_fail());
		reach(FINISHED);
		trial->scenario->tear_down();
		shortage_end();
		reach(TORN_DOWN);
		await_peer(TORN_DOWN);
	}
	return unused;
}

/* Checks for leaks while the peer is still alive, since the peer's exit could trigger clean-up that hides a leak
 * here. */
static void check_for_leaks(void)
{
	struct resource_usage *kept = &shared_state->result.kept[role];
	if (!trial->allowed)
		sleep_ms(SETTLING_MS);
	while (*kept = resource_usage_now(), trial->allowed && !resource_usage_is_within(*kept, trial->allowed[role]))
		sleep_ms(SLICE_MS);
	reach(LEAK_CHECKED);
	await_peer(LEAK_CHECKED);
}

static pid_t start_end(enum role which)
{
	static struct refusals none;
	pthread_t player;
	pid_t pid = fork_child();
	if (pid != 0)
		return pid;
	role = which;
	shortage_take_user(trial->shortage.kind);
	resource_usage_prepare();
	if (role == trial->victim)
		shortage_prepare(trial->shortage, &shared_state->result.refusals);
	else
		shortage_prepare((struct shortage){ NOTHING, 0 }, &none);
	assert_int_equal(pthread_create(&player, NULL, play_rounds, NULL), 0);
	pthread_join(player, NULL);
	check_for_leaks();
	exit_child();
}

static void describe_end(enum role which, int status)
{
	static const char *const stages[] = { "playing", "playing", "tearing down", "torn down", "audited" };
	enum round round = shared_state->progress[STARVED][which].stage < TORN_DOWN ? STARVED : RECOVERED;
	const struct progress *progress = &shared_state->progress[round][which];
	const struct resource_usage *kept = &shared_state->result.kept[which], *allowed = trial->allowed;
	print_error("  %s: status %#x, %s %s the shortage, after %s\n", which == SERVER ? "server" : "client", status,
	            stages[progress->stage], round == STARVED ? "in" : "after",
	            progress->last_call ? progress->last_call : "no call");
	if (allowed && kept->threads && !resource_usage_is_within(*kept, allowed[which]))
		print_error("    leaks %ld blocks, %ld descriptors, %ld shared mappings, %ld threads\n",
		            kept->blocks - allowed[which].blocks, kept->descriptors - allowed[which].descriptors,
		            kept->shared_mappings - allowed[which].shared_mappings,
		            kept->threads - allowed[which].threads);
}

static void describe(const int status[ROLES])
{
	const struct refusals *refusals = &shared_state->result.refusals;
	Dl_info place;
	print_error("FAULT with the %s short of %s at %d\n", trial->victim == SERVER ? "server" : "client",
	            shortage_name(trial->shortage.kind), trial->shortage.degree);
	if (refusals->first && dladdr(refusals->first_caller, &place))
		print_error("  first refused: %s from %s+%#tx\n", refusals->first, place.dli_fname,
		            (const char *)refusals->first_caller - (const char *)place.dli_fbase - 1);
	describe_end(SERVER, status[SERVER]);
	describe_end(CLIENT, status[CLIENT]);
}

/* An end that hangs, or whose peer has failed, is killed. */
static void reap_ends(const pid_t pids[ROLES], int status[ROLES])
{
	const struct timespec limit = { .tv_sec = 3 * wait_limit_ms() / 1000 };
	sigset_t ended;
	sigemptyset(&ended);
	sigaddset(&ended, SIGCHLD);
	status[SERVER] = status[CLIENT] = -1;
	sigprocmask(SIG_BLOCK, &ended, NULL);
	for (bool gives_up = false; status[SERVER] < 0 || status[CLIENT] < 0;) {
		for (enum role end = SERVER; end < ROLES; end++) {
			if (status[end] < 0 && gives_up)
				kill(pids[end], SIGKILL);
			if (status[end] < 0)
				waitpid(pids[end], &status[end], gives_up ? 0 : WNOHANG);
		}
		if (status[SERVER] < 0 || status[CLIENT] < 0)
			gives_up = status[SERVER] > 0 || status[CLIENT] > 0 || sigtimedwait(&ended, NULL, &limit) < 0;
	}
}

struct trial_result run_trial(const struct trial *wanted)
{
	int status[ROLES];
	trial = wanted;
	trials_run++;
	shared_state = shared_memory(sizeof *shared_state);
	pid_t server = start_end(SERVER), client = start_end(CLIENT);
	reap_ends((pid_t[ROLES]){ server, client }, status);
	struct trial_result result = shared_state->result;
	result.passed = status[SERVER] == 0 && status[CLIENT] == 0;
	result.gave_error =
		shared_state->progress[STARVED][SERVER].gave_up || shared_state->progress[STARVED][CLIENT].gave_up;
	if (!result.passed)
		describe(status);
	munmap(shared_state, sizeof *shared_state);
	return result;
}
