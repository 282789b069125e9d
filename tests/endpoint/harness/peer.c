#include "endpoint/harness/peer.h"

#include "support/suite.h"

#include <stdio.h>
#include <unistd.h>

static _Noreturn void run_requested_calls(struct peer *peer)
{
	peer->end.endpoint = open_endpoint();
	snprintf(peer->uri, sizeof peer->uri, "%s", shunt_uri(peer->end.endpoint));
	for (;;) {
		char token;
		open_gate(peer->answered);
		/* Not pass_gate, which would time out during a long case. */
		assert_ok(read(peer->asked.ends[0], &token, 1));
		peer->result = peer->call(peer, peer->argument);
	}
}

void start_peer_at(struct peer *peer, void (*prepare)(void))
{
	peer->asked = new_gate();
	peer->answered = new_gate();
	pid_t pid = fork_child();
	if (pid == 0) {
		if (prepare)
			prepare();
		run_requested_calls(peer);
	}
	peer->pid = pid;
	finish_in_peer(peer);
}

struct peer *start_peer(void)
{
	struct peer *peer = shared_memory(sizeof *peer);
	start_peer_at(peer, NULL);
	return peer;
}

static long accept_in_peer(struct peer *peer, long unused)
{
	peer->end = accept_next(peer->end.endpoint);
	return unused;
}

struct end connect_to_peer(shunt_endpoint *from, struct peer *peer, unsigned flags)
{
	struct end end = start_connect(from, peer->uri, flags);
	in_peer(peer, accept_in_peer, 0);
	expect_connected(end);
	return end;
}

long in_peer(struct peer *peer, peer_call *call, long argument)
{
	begin_in_peer(peer, call, argument);
	return finish_in_peer(peer);
}

void begin_in_peer(struct peer *peer, peer_call *call, long argument)
{
	peer->call = call;
	peer->argument = argument;
	open_gate(peer->asked);
}

long finish_in_peer(struct peer *peer)
{
	pass_gate(peer->answered);
	return peer->result;
}

long receive_ping(struct peer *peer, long number)
{
	expect_numbered(peer->end, (size_t)number, PING_SIZE);
	return 0;
}

void expect_heard(struct end end, struct peer *peer)
{
	enum { UNLIKE_ANY_OTHER = 54321 };
	assert_gives(send_numbered(end, UNLIKE_ANY_OTHER, PING_SIZE, SHUNT_WAIT), 0);
	in_peer(peer, receive_ping, UNLIKE_ANY_OTHER);
}
