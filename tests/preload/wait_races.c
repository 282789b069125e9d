/* Narrow moments within poll, epoll_wait and read, held open so that a peer can die or replay in them. */
#include "preload/harness/suite.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "preload/harness/replay.h"
#include "support/raw.h"

static void (*after_unlocking)(void), (*around_sleep)(bool is_before);
static atomic_bool holds_service_thread;

/* The preload calls this on either side of a system call that sleeps. */
int pthread_setcanceltype(int type, int *old)
{
	int (*const next)(int, int *) = dlsym(RTLD_NEXT, "pthread_setcanceltype");
	if (gettid() == getpid() && around_sleep)
		around_sleep(type == PTHREAD_CANCEL_ASYNCHRONOUS);
	return next(type, old);
}

/* In a program with one thread, the preload blocks signals by this call for each lock, and restores them after it. */
int pthread_sigmask(int how, const sigset_t *mask, sigset_t *old)
{
	const int error = sigprocmask(how, mask, old) == 0 ? 0 : errno;
	if (how == SIG_SETMASK && gettid() == getpid() && after_unlocking)
		after_unlocking();
	while (how == SIG_BLOCK && gettid() != getpid() && holds_service_thread)
		sleep_ms(1);
	return error;
}

static pid_t doomed;

static void kill_doomed(void)
{
	after_unlocking = NULL;
	assert_ok(kill(doomed, SIGKILL));
	assert_int_equal(waitpid(doomed, NULL, __WALL), doomed);
	await_others_asleep();
}

static void a_poll_ends_if_the_peer_dies_just_after_it_has_looked(void)
{
	skip_under_thread_sanitizer("it has a pthread_sigmask of its own");
	struct peer peer = start_peer_in_mid_replay(BEFORE_SENDING, wait_for_ever);
	expect_text(peer.fd, "request");
	doomed = peer.pid;
	if (on_preload())
		after_unlocking = kill_doomed;
	else
		kill_doomed();
	assert_int_equal(poll(&(struct pollfd){ .fd = peer.fd, .events = POLLIN }, 1, wait_limit_ms()), 1);
	expect_end(peer.fd);
}

static void kill_doomed_and_signal(void)
{
	kill_doomed();
	assert_ok(raise(SIGUSR1));
}

/* As when a child exits, and its SIGCHLD follows its FIN. */
static void an_event_and_a_signal_just_after_a_look_give_the_event(int kind)
{
	skip_under_thread_sanitizer("it has a pthread_sigmask of its own");
	struct peer peer = start_peer_in_mid_replay(BEFORE_SENDING, wait_for_ever);
	expect_text(peer.fd, "request");
	const int set = kind == IN_EPOLL ? set_watching(peer.fd, EPOLLIN) : -1;
	handle_signal(SIGUSR1, add_to_signals_counted, 0);
	doomed = peer.pid;
	if (on_preload())
		after_unlocking = kill_doomed_and_signal;
	else
		kill_doomed_and_signal();
	assert_int_equal(kind == IN_EPOLL
	                         ? epoll_wait(set, &(struct epoll_event){ 0 }, 1, wait_limit_ms())
	                         : poll(&(struct pollfd){ .fd = peer.fd, .events = POLLIN }, 1, wait_limit_ms()),
	                 1);
	assert_int_equal(signals_counted, 1);
}

static struct gate hanging_up;

static void hang_up_and_signal(void)
{
	after_unlocking = NULL;
	assert_ok(close(hanging_up.ends[1]));
	assert_ok(raise(SIGALRM));
}

static void a_hang_up_that_select_ignores_hides_no_signal(void)
{
	skip_under_thread_sanitizer("it has a pthread_sigmask of its own");
	const struct timeval often = { .tv_usec = 10000 };
	struct peer peer = start_peer_in_mid_replay(BEFORE_SENDING, wait_for_ever);
	fd_set readable = { 0 }, exceptional = { 0 };
	expect_text(peer.fd, "request");
	hanging_up = new_gate();
	FD_SET(peer.fd, &readable);
	FD_SET(hanging_up.ends[0], &exceptional);
	handle_signal(SIGALRM, add_to_signals_counted, 0);
	if (on_preload()) {
		after_unlocking = hang_up_and_signal;
	} else { /* nothing can be made to happen just inside the kernel's call */
		hang_up_and_signal();
		assert_ok(setitimer(ITIMER_REAL, &(struct itimerval){ often, often }, NULL));
	}
	struct timeval limit = { .tv_sec = wait_limit_ms() / 1000 };
	assert_fails(select(FD_SETSIZE, &readable, NULL, &exceptional, &limit), EINTR);
	assert_ok(setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL));
	kill_child(peer.pid);
}

static pid_t replayer;

/* The sleep is the first to see the replay. Then the service thread has time to drop it, and to end the session. */
static void replay_during_sleep(bool is_before)
{
	holds_service_thread = is_before;
	if (is_before) {
		assert_ok(ptrace(PTRACE_DETACH, replayer, NULL, NULL));
	} else {
		around_sleep = NULL;
		sleep_ms(150);
	}
}

static void copies_that_are_dropped_as_a_poll_wakes_are_no_event(void)
{
	skip_under_thread_sanitizer("it has a pthread_sigmask of its own");
	struct peer peer = start_peer_in_mid_replay(BEFORE_SENDING, wait_for_ever);
	expect_text(peer.fd, "request");
	replayer = peer.pid;
	around_sleep = replay_during_sleep;
	assert_int_equal(poll(&(struct pollfd){ .fd = peer.fd, .events = POLLIN }, 1, 200), 0);
	assert_int_equal(around_sleep == NULL, on_preload());
	kill_child(peer.pid);
}

static int spins;

static void spin(void)
{
	for (volatile int i = 0; i < spins; i++)
		;
}

/* The close has the service thread replay the unread bytes, so that the reset may find it in a call on the socket. */
static void an_edge_triggered_member_shows_a_reset_at_once(void)
{
	skip_under_thread_sanitizer("it has a pthread_sigmask of its own");
	const int set = new_set();
	for (int round = 0; round < scaled(200, 5000); round++) {
		struct pair pair = open_pair();
		struct epoll_event event;
		assert_ok(control_set(set, EPOLL_CTL_ADD, pair.client, EPOLLIN | EPOLLET));
		send_pattern(pair.client, 0, 48 * KIB);
		expect_no_report(set);
		spins = round % 100 * 500;
		after_unlocking = spin;
		assert_ok(close(pair.server));
		after_unlocking = NULL;
		assert_int_equal(epoll_wait(set, &event, 1, 0), 1);
		assert_ok(close(pair.client));
	}
}

enum { NOTHING, ANOTHER_WAIT, A_CHANGE };
static struct {
	int what, set, fd;
} meanwhile;

/* What follows the pause stands for the call of another thread, which overtakes the sleeper. */
static void die_during_sleep(bool is_before)
{
	holds_service_thread = is_before;
	if (is_before) {
		kill_doomed();
		return;
	}
	around_sleep = NULL;
	sleep_ms(150);
	struct epoll_event event;
	if (meanwhile.what == A_CHANGE)
		assert_ok(control_set(meanwhile.set, EPOLL_CTL_MOD, meanwhile.fd, EPOLLIN | EPOLLET));
	else if (meanwhile.what == ANOTHER_WAIT && epoll_wait(meanwhile.set, &event, 1, 0) == 1)
		assert_int_equal(event.events, EPOLLIN | EPOLLHUP);
}

/* The sleep is the first to see the reset. Then the service thread has time to hide it, and to end the session. */
static void a_reset_that_is_hidden_as_an_edge_triggered_wait_wakes_is_no_error(int what)
{
	skip_under_thread_sanitizer("it has a pthread_sigmask of its own");
	struct peer peer = start_warm_peer(NULL, wait_for_ever);
	const int set = set_watching(peer.fd, EPOLLIN | EPOLLET);
	stop_child(peer.pid);
	assert_ok(shutdown(peer.fd, SHUT_WR));
	expect_no_report(set);
	await_others_asleep();
	meanwhile.what = what;
	meanwhile.set = set;
	meanwhile.fd = peer.fd;
	doomed = peer.pid;
	if (on_preload())
		around_sleep = die_during_sleep;
	else
		kill_doomed();
	assert_int_equal(await_report(set, peer.fd), EPOLLIN | EPOLLHUP);
	expect_end(peer.fd);
}

/* A proxy may give both of its sockets the same data. */
static void owed_copies_take_no_edge_from_a_member_with_the_same_data(void)
{
	struct peer peer = start_peer_in_mid_replay(BEFORE_SENDING, wait_for_ever);
	const struct gate other = new_gate();
	expect_text(peer.fd, "request");
	const int set = set_watching(peer.fd, EPOLLIN | EPOLLET);
	assert_ok(epoll_ctl(set, EPOLL_CTL_ADD, other.ends[0],
	                    &(struct epoll_event){ .events = EPOLLIN | EPOLLET, .data.fd = peer.fd }));
	expect_no_report(set);
	open_gate(other);
	assert_int_equal(await_report(set, peer.fd), EPOLLIN);
	kill_child(peer.pid);
}

static void doorbells_hide_no_event_from_a_wait_with_room_for_one(void)
{
	struct pair pairs[8];
	struct epoll_event event;
	const struct gate last = new_gate();
	const int set = set_watching(last.ends[0], EPOLLIN);
	for (size_t i = 0; i < COUNT_OF(pairs); i++) {
		pairs[i] = open_pair();
		assert_ok(control_set(set, EPOLL_CTL_ADD, pairs[i].server, EPOLLIN));
	}
	assert_int_equal(epoll_wait(set, &event, 1, MOMENT_MS), 0);
	for (size_t i = 0; i < COUNT_OF(pairs); i++) {
		send_by_ring(pairs[i].client, "read");
		expect_text(pairs[i].server, "read");
	}
	open_gate(last);
	assert_int_equal(epoll_wait(set, &event, 1, 0), 1);
}

static atomic_int edges;

static long count_edges(int set)
{
	struct epoll_event event;
	while (epoll_wait(set, &event, 1, -1) == 1 && event.events != EPOLLOUT)
		edges++;
	return 0;
}

enum { WAITERS = 3 };
static struct task *waiters[WAITERS];

static void start_waiters(int set)
{
	for (int i = 0; i < WAITERS; i++)
		waiters[i] = start_blocked(count_edges, set);
}

static void end_waiters(int set)
{
	assert_ok(control_set(set, EPOLL_CTL_ADD, new_gate().ends[1], EPOLLOUT));
	for (int i = 0; i < WAITERS; i++)
		finish_woken(waiters[i]);
}

/* Each report wakes another sleeper, which must not bring a new edge each time. */
static void a_killed_peer_gives_several_waiters_no_stream_of_edges(int shuts_down)
{
	struct peer peer = start_warm_peer(NULL, wait_for_ever);
	const int set = set_watching(peer.fd, EPOLLIN | EPOLLET);
	stop_child(peer.pid);
	if (shuts_down)
		assert_ok(shutdown(peer.fd, SHUT_WR));
	start_waiters(set);
	kill_child(peer.pid);
	eventually(edges > 0);
	sleep_ms(200);
	assert_in_range(edges, 1, 4);
	end_waiters(set);
}

/* The session must outlast the close, and then go, though its member has no descriptor left to give an event. */
static void a_read_that_outlives_its_descriptor_gets_a_killed_peers_fin(void)
{
	skip_under_thread_sanitizer("it calls the close itself a race");
	const int mappings = ring_mappings();
	struct peer peer = start_warm_peer(NULL, wait_for_ever);
	const int set = set_watching(peer.fd, EPOLLIN | EPOLLET);
	stop_child(peer.pid);
	assert_ok(shutdown(peer.fd, SHUT_WR));
	start_waiters(set);
	struct task *reader = start_blocked(receive_byte, peer.fd);
	assert_ok(close(peer.fd));
	kill_child(peer.pid);
	assert_int_equal(finish_woken(reader), 0);
	eventually((epoll_wait(set, &(struct epoll_event){ 0 }, 1, 0), ring_mappings() == mappings));
	end_waiters(set);
}

static sigjmp_buf escape;
static volatile sig_atomic_t may_jump, jumps;

static void jump_out(int number)
{
	if (!may_jump)
		return;
	may_jump = false;
	jumps++;
	siglongjmp(escape, number);
}

/* The other member stays ready, so that each wait has shunt list the set to learn whose event it is. */
static void a_jump_out_of_a_wait_that_lists_its_set_leaks_no_descriptor(void)
{
	skip_under_thread_sanitizer("it may hold a handler back until the call returns");
	const struct timeval often = { .tv_usec = 200 };
	struct peer peer = start_peer_in_mid_replay(BEFORE_SENDING, wait_for_ever);
	expect_text(peer.fd, "request");
	const int set = set_watching(peer.fd, EPOLLIN | EPOLLET);
	assert_ok(epoll_ctl(set, EPOLL_CTL_ADD, new_gate().ends[1],
	                    &(struct epoll_event){ .events = EPOLLOUT, .data.fd = peer.fd }));
	const int descriptors = open_descriptors();
	handle_signal(SIGPROF, jump_out, SA_RESTART);
	assert_ok(setitimer(ITIMER_PROF, &(struct itimerval){ often, often }, NULL));
	sigsetjmp(escape, 1);
	while (jumps < 20) {
		may_jump = true;
		epoll_wait(set, &(struct epoll_event){ 0 }, 1, 0);
		may_jump = false;
	}
	assert_ok(setitimer(ITIMER_PROF, &(struct itimerval){ 0 }, NULL));
	assert_in_range(open_descriptors(), 0, descriptors);
	kill_child(peer.pid);
}

/* A one-shot member that has fired leaves shunt's own registration in the kernel, which a reset then triggers. */
static void spent_members_hide_no_event_from_a_wait_with_room_for_one(void)
{
	struct pair pairs[10];
	struct epoll_event event;
	const struct gate last = new_gate();
	const int set = set_watching(last.ends[0], EPOLLIN);
	assert_ok(control_set(set, EPOLL_CTL_ADD, open_pair().server, EPOLLIN));
	for (size_t i = 0; i < COUNT_OF(pairs); i++) {
		pairs[i] = open_pair();
		assert_ok(control_set(set, EPOLL_CTL_ADD, pairs[i].server, EPOLLOUT | EPOLLONESHOT));
		await_report(set, pairs[i].server);
		for (int end = 0; end < 2; end++)
			assert_ok(setsockopt(end ? pairs[i].client : pairs[i].server, SOL_SOCKET, SO_LINGER,
			                     &(struct linger){ 1, 0 }, sizeof(struct linger)));
	}
	await_others_asleep();
	expect_no_report(set);
	for (size_t i = 0; i < COUNT_OF(pairs); i++)
		assert_ok(close(pairs[i].client));
	open_gate(last);
	assert_int_equal(epoll_wait(set, &event, 1, 0), 1);
}

static void raise_once(void)
{
	after_unlocking = NULL;
	assert_ok(raise(SIGUSR1));
}

/* A child's first read goes through the session, and learns under its lock that all of the bytes are in the kernel. */
static void a_handler_does_not_interrupt_a_read_whose_bytes_are_ready(void)
{
	skip_under_thread_sanitizer("it has a pthread_sigmask of its own");
	struct peer peer = start_peer_in_mid_replay(BEFORE_RESTORING_LINGER, wait_for_ever);
	handle_signal(SIGUSR1, add_to_signals_counted, 0);
	const pid_t child = fork_child();
	if (child == 0) {
		char text[16];
		after_unlocking = raise_once;
		assert_int_equal(read(peer.fd, text, sizeof text), strlen("request"));
		assert_int_equal(signals_counted, on_preload());
		_exit(0);
	}
	expect_success(child);
	kill_child(peer.pid);
}

static void send_a_word(int fd)
{
	send_by_ring(fd, "word");
	wait_to_be_killed();
}

static long wait_with_cancellation_pending(int set)
{
	pthread_cancel(pthread_self());
	return epoll_wait(set, &(struct epoll_event){ 0 }, 1, 0);
}

enum { HANG_UPS = 4 };

/* Gives a set with HANG_UPS - 1 edges left. A wait has taken them all from the kernel, but had room to report one. */
static int set_with_unreported_hang_ups(void)
{
	struct peer peers[HANG_UPS];
	const int set = new_set();
	for (size_t i = 0; i < COUNT_OF(peers); i++) {
		peers[i] = start_warm_peer(NULL, send_a_word);
		assert_ok(control_set(set, EPOLL_CTL_ADD, peers[i].fd, EPOLLIN | EPOLLRDHUP | EPOLLET));
		await_report(set, peers[i].fd);
		stop_child(peers[i].pid);
	}
	for (size_t i = 0; i < COUNT_OF(peers); i++)
		kill_child(peers[i].pid);
	await_others_asleep();
	assert_int_equal(epoll_wait(set, &(struct epoll_event){ 0 }, 1, wait_limit_ms()), 1);
	return set;
}

static void expect_unreported_hang_ups(int set)
{
	struct epoll_event event;
	for (int reported = 1; reported < HANG_UPS; reported++) {
		assert_int_equal(epoll_wait(set, &event, 1, wait_limit_ms()), 1);
		assert_true(event.events & EPOLLRDHUP);
		assert_ok(control_set(set, EPOLL_CTL_DEL, event.data.fd, 0));
	}
}

static void a_cancelled_wait_loses_no_edge_that_an_earlier_wait_had_no_room_for(void)
{
	const int set = set_with_unreported_hang_ups();
	cancel_task(start_task(wait_with_cancellation_pending, set));
	expect_unreported_hang_ups(set);
}

static void a_forked_child_gets_the_edges_that_its_parent_had_no_room_for(void)
{
	const int set = set_with_unreported_hang_ups();
	const pid_t child = fork_child();
	if (child == 0) {
		expect_unreported_hang_ups(set);
		_exit(0);
	}
	expect_success(child);
}

/* The wait has reported the live member when the signal comes, as it unlocks the session of the other. */
static void a_jump_out_of_a_wait_loses_no_member_that_it_had_reported(void)
{
	skip_under_thread_sanitizer("it has a pthread_sigmask of its own");
	struct epoll_event events[2];
	const struct peer killed = start_warm_peer(NULL, send_a_word);
	const struct pair live = open_pair();
	const int set = set_watching(live.server, EPOLLIN);
	assert_ok(control_set(set, EPOLL_CTL_ADD, killed.fd, EPOLLIN));
	await_report(set, killed.fd);
	kill_child(killed.pid);
	await_others_asleep();
	send_by_ring(live.client, "word");
	assert_int_equal(epoll_wait(set, events, 2, 0), 2);
	/* The member that is reported goes behind the other. */
	eventually(epoll_wait(set, events, 1, 0) == 1 && events[0].data.fd == killed.fd);
	handle_signal(SIGUSR1, jump_out, 0);
	may_jump = true;
	if (!sigsetjmp(escape, 1)) {
		after_unlocking = raise_once;
		epoll_wait(set, events, 2, 0);
	}
	assert_int_equal(jumps, on_preload());
	assert_int_equal(epoll_wait(set, events, 2, 0), 2);
}

/* The kernel must be about to wake the set's sleeper. Otherwise only an idle connection's return to TCP would. */
static void expect_wake_up(int set)
{
	struct pollfd entry = { .fd = set, .events = POLLIN };
	assert_int_equal(raw_call(SYS_ppoll, (long)&entry, 1, (long)&(struct timespec){ 0 }), 1);
}

enum { BEFORE_THE_WAIT, AFTER_THE_WAIT };
static struct {
	int set, moment;
	struct peer closed;
	struct pair live;
	struct gate other;
} overtaking;

static void close_under_a_read(void)
{
	struct task *reader = start_blocked(receive_byte, overtaking.closed.fd);
	assert_ok(close(overtaking.closed.fd));
	kill_child(overtaking.closed.pid);
	assert_int_equal(finish_woken(reader), 0);
	await_others_asleep();
}

/* Leaves the member that is closed ahead of a readable one among the hot, by a wait that has room for neither. */
static void overtake_the_sleeper(bool is_before)
{
	(void)is_before;
	around_sleep = NULL;
	if (overtaking.moment == BEFORE_THE_WAIT)
		close_under_a_read();
	else
		assert_ok(control_set(overtaking.set, EPOLL_CTL_MOD, overtaking.closed.fd, EPOLLIN | EPOLLET));
	send_by_ring(overtaking.live.client, "read");
	open_gate(overtaking.other);
	assert_int_equal(epoll_wait(overtaking.set, &(struct epoll_event){ 0 }, 1, 0), 1);
	pass_gate(overtaking.other);
	if (overtaking.moment == AFTER_THE_WAIT)
		close_under_a_read();
	expect_wake_up(overtaking.set);
}

static void a_closed_member_keeps_no_sleeper_from_a_readable_one(int moment)
{
	skip_under_thread_sanitizer("it calls the close itself a race");
	overtaking.moment = moment;
	overtaking.closed = start_warm_peer(NULL, wait_for_ever);
	overtaking.live = open_pair();
	overtaking.other = new_gate();
	const int set = overtaking.set = set_watching(overtaking.closed.fd, EPOLLIN | EPOLLET);
	assert_ok(control_set(set, EPOLL_CTL_ADD, overtaking.live.server, EPOLLIN));
	assert_ok(control_set(set, EPOLL_CTL_ADD, overtaking.other.ends[0], EPOLLIN));
	stop_child(overtaking.closed.pid);
	assert_ok(shutdown(overtaking.closed.fd, SHUT_WR));
	expect_no_report(set);
	await_others_asleep();
	if (on_preload())
		around_sleep = overtake_the_sleeper;
	else
		overtake_the_sleeper(true);
	assert_int_equal(await_report(set, overtaking.live.server), EPOLLIN);
}

enum { BY_CLOSING, BY_REMOVING_AND_CLOSING };
static struct {
	int set, how, unread;
	struct pair pairs[2];
} departure;

/* Stands for a thread that overtakes the sleeper, takes both members' events, and has done with the first member. */
static void serve_one_of_two(bool is_before)
{
	(void)is_before;
	struct epoll_event events[2];
	around_sleep = NULL;
	for (int i = 0; i < 2; i++)
		send_by_ring(departure.pairs[i].client, "read");
	assert_int_equal(epoll_wait(departure.set, events, 2, 0), 2);
	const int served = events[0].data.fd;
	departure.unread = events[1].data.fd;
	expect_text(served, "read");
	if (departure.how == BY_REMOVING_AND_CLOSING)
		assert_ok(control_set(departure.set, EPOLL_CTL_DEL, served, 0));
	assert_ok(close(served));
	await_others_asleep();
	expect_wake_up(departure.set);
}

static void a_member_that_leaves_takes_no_wake_up_from_a_sleeper(int how)
{
	departure.how = how;
	departure.set = new_set();
	for (int i = 0; i < 2; i++) {
		departure.pairs[i] = open_pair();
		assert_ok(control_set(departure.set, EPOLL_CTL_ADD, departure.pairs[i].server, EPOLLIN));
	}
	if (on_preload())
		around_sleep = serve_one_of_two;
	else
		serve_one_of_two(true);
	struct epoll_event event;
	assert_int_equal(epoll_wait(departure.set, &event, 1, wait_limit_ms()), 1);
	assert_int_equal(event.data.fd, departure.unread);
}

static struct {
	int set;
	struct peer peer;
} idling;

/* The preload gives its descriptors back when the program has none left. The peer is stopped, so the session lasts. */
static void run_out_of_descriptors(bool is_before)
{
	(void)is_before;
	struct rlimit limit;
	around_sleep = NULL;
	send_by_ring(idling.peer.fd, "ping");
	await_report(idling.set, idling.peer.fd);
	expect_text(idling.peer.fd, "ping");
	stop_child(idling.peer.pid);
	assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
	assert_ok(raw_call(SYS_prlimit64, 0, RLIMIT_NOFILE, (long)&(struct rlimit){ 1, limit.rlim_max }, 0));
	assert_fails(dup(idling.set), EMFILE);
	assert_ok(raw_call(SYS_prlimit64, 0, RLIMIT_NOFILE, (long)&limit, 0));
	expect_no_report(idling.set);
}

static void an_idle_member_gets_no_edge_as_its_channel_closes(void)
{
	idling.peer = start_warm_peer(NULL, echo_until_end);
	idling.set = set_watching(idling.peer.fd, EPOLLIN | EPOLLOUT | EPOLLET);
	await_report(idling.set, idling.peer.fd);
	if (on_preload())
		around_sleep = run_out_of_descriptors;
	else
		run_out_of_descriptors(true);
	assert_int_equal(epoll_wait(idling.set, &(struct epoll_event){ 0 }, 1, MOMENT_MS), 0);
	assert_null(around_sleep);
	kill_child(idling.peer.pid);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_poll_ends_if_the_peer_dies_just_after_it_has_looked),
		CASE_WITH(an_event_and_a_signal_just_after_a_look_give_the_event, IN_POLL),
		CASE_WITH(an_event_and_a_signal_just_after_a_look_give_the_event, IN_EPOLL),
		CASE(a_hang_up_that_select_ignores_hides_no_signal),
		CASE(copies_that_are_dropped_as_a_poll_wakes_are_no_event),
		CASE(an_edge_triggered_member_shows_a_reset_at_once),
		CASE_WITH(a_reset_that_is_hidden_as_an_edge_triggered_wait_wakes_is_no_error, NOTHING),
		CASE_WITH(a_reset_that_is_hidden_as_an_edge_triggered_wait_wakes_is_no_error, ANOTHER_WAIT),
		CASE_WITH(a_reset_that_is_hidden_as_an_edge_triggered_wait_wakes_is_no_error, A_CHANGE),
		CASE(owed_copies_take_no_edge_from_a_member_with_the_same_data),
		CASE_WITH(a_killed_peer_gives_several_waiters_no_stream_of_edges, false),
		CASE_WITH(a_killed_peer_gives_several_waiters_no_stream_of_edges, true),
		CASE(a_read_that_outlives_its_descriptor_gets_a_killed_peers_fin),
		CASE(a_jump_out_of_a_wait_that_lists_its_set_leaks_no_descriptor),
		CASE(spent_members_hide_no_event_from_a_wait_with_room_for_one),
		CASE(doorbells_hide_no_event_from_a_wait_with_room_for_one),
		CASE(a_handler_does_not_interrupt_a_read_whose_bytes_are_ready),
		CASE(a_cancelled_wait_loses_no_edge_that_an_earlier_wait_had_no_room_for),
		CASE(a_forked_child_gets_the_edges_that_its_parent_had_no_room_for),
		CASE(a_jump_out_of_a_wait_loses_no_member_that_it_had_reported),
		CASE_WITH(a_closed_member_keeps_no_sleeper_from_a_readable_one, BEFORE_THE_WAIT),
		CASE_WITH(a_closed_member_keeps_no_sleeper_from_a_readable_one, AFTER_THE_WAIT),
		CASE_WITH(a_member_that_leaves_takes_no_wake_up_from_a_sleeper, BY_CLOSING),
		CASE_WITH(a_member_that_leaves_takes_no_wake_up_from_a_sleeper, BY_REMOVING_AND_CLOSING),
		CASE(an_idle_member_gets_no_edge_as_its_channel_closes),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}
