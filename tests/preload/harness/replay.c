#include "preload/harness/replay.h"

#include <netinet/tcp.h>
#include <sys/ptrace.h>

#include "preload/harness/tracing.h"
#include "support/raw.h"

struct replay_notes *replay_notes;
static struct gate sent, may_leave, may_read;
static void (*after_leaving)(int fd);

static void send_and_leave(int fd)
{
	replay_notes->peers_fd = fd;
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	send_text(fd, "request");
	open_gate(sent);
	pass_gate(may_leave);
	assert_ok(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 0 }, sizeof(struct linger)));
	raw_call(SYS_getppid); /* which tells the tracer that leaving is over */
	pass_gate(may_read);
	after_leaving(fd);
}

struct peer start_peer_in_mid_replay(int moment, void (*then)(int fd))
{
	long call;
	sent = new_gate();
	may_leave = new_gate();
	may_read = new_gate();
	after_leaving = then;
	replay_notes = shared_memory(sizeof *replay_notes);
	struct peer peer = start_warm_peer(NULL, send_and_leave);
	pass_gate(sent);
	begin_tracing(peer.pid);
	open_gate(may_leave);
	while ((call = run_to_next_stop(peer.pid)) != SYS_sendmsg && call != SYS_getppid)
		;
	if (on_preload() && call != SYS_sendmsg)
		mark_inconclusive();
	if (moment == AFTER_SENDING)
		assert_int_not_equal(run_to_next_stop(peer.pid), THREAD_ENDED);
	while (moment == BEFORE_RESTORING_LINGER && call != SYS_setsockopt && call != SYS_getppid)
		call = run_to_next_stop(peer.pid);
	return peer;
}

void let_replayer_go_on(void)
{
	open_gate(may_read);
}

void finish_replay(struct peer peer)
{
	assert_ok(ptrace(PTRACE_DETACH, peer.pid, NULL, NULL));
	let_replayer_go_on();
}

void wait_for_ever(int fd)
{
	(void)fd;
	wait_to_be_killed();
}
