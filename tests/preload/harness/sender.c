#include "preload/harness/sender.h"

#include "support/suite.h"

#include <signal.h>
#include <stdatomic.h>

static struct gate cue;
static size_t burst;
static atomic_int *own_signal;

/* The sender signals itself, since one that goes on running soon returns unread bytes to TCP. */
static void send_on_cue(int fd)
{
	pattern_at(0); /* whose first call is slow */
	pass_gate(cue);
	send_pattern(fd, 0, burst);
	assert_ok(raise(*own_signal));
	send_pattern(fd, burst, burst);
}

struct peer start_sender(int listener, size_t size)
{
	cue = new_gate();
	burst = size;
	own_signal = shared_memory(sizeof *own_signal);
	return start_warm_peer_at(listener, send_on_cue);
}

void send_and_die(struct peer sender)
{
	uint64_t by_tcp = tcp_bytes_received(sender.fd);
	*own_signal = SIGKILL;
	open_gate(cue);
	assert_int_equal(reap_child(sender.pid, wait_limit_ms()), SIGKILL);
	expect_on_ring(sender.fd);
	if (on_preload() && tcp_bytes_received(sender.fd) != by_tcp)
		exit_child();
}

struct peer start_stopped_sender(size_t size)
{
	struct peer sender = start_sender(new_listener(), size);
	*own_signal = SIGSTOP;
	open_gate(cue);
	await_stop(sender.pid);
	expect_on_ring(sender.fd);
	return sender;
}
