/* Hellos, to a listener and to a dialer; a datagram's invitation; and a plain socket's handshake message. */
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd_passing.h"
#include "base/own_fd.h"
#include "base/sealed_memory.h"
#include "fuzz/harness/service.h"
#include "fuzz/harness/target.h"
#include "paths/rdma/rdma.h"
#include "paths/shm/plain_ring.h"
#include "setup/acceptor.h"
#include "setup/dial.h"
#include "setup/discovery.h"
#include "setup/invite.h"

enum { STEPS_MAX = 4, PENDING_HANDSHAKE_MAX = 64 };

static struct input *script;
static struct sockaddr_un place; /* the hello's own socket may be of any family, and these leave nothing behind */
static socklen_t place_size = sizeof place;
static int listener, tcp_ends[2];
static char sound_pending_handshake[PENDING_HANDSHAKE_MAX];
static size_t pending_handshake_size;

static struct outcome {
	unsigned allowed_paths, count;
	int error;
	enum path path;
} outcome;

static void ignore_change(void *owner)
{
	(void)owner;
}

static const struct link callbacks = { .changed = ignore_change };

static void close_link(struct link *link)
{
	control_lock();
	invite_close_link(link);
	control_unlock();
}

/* Never rdma, so that no address in a hello is ever dialed. */
static struct terms take_terms(enum service service)
{
	struct terms terms = { .service = service, .paths = ALL_PATHS & ~path_bit(PATH_RDMA) };
	if (take_below(script, 4) == 1)
		terms.paths = path_bit(take_flag(script) ? PATH_SHM : PATH_TCP);
	terms.send_buffer = (uint32_t)take_number(script);
	terms.receive_buffer = (uint32_t)take_number(script);
	terms.map_slots = take_flag(script);
	return terms;
}

static void check_reason(const char *reason)
{
	require(*reason && strnlen(reason, REASON_MAX) < REASON_MAX && is_harmless_text(reason));
}

/* Whatever the peer said, the path is one that this end allows, and a link can be opened on it. */
static void check_handshake(struct handshake *handshake)
{
	char reason[REASON_MAX];
	struct link *link;
	outcome.path = choice_best(&handshake->agreement.choice);
	require(outcome.allowed_paths & path_bit(outcome.path));
	require(outcome.path != PATH_SHM || handshake->segment.head);
	choice_explain(&handshake->agreement.choice, handshake->agreement.side, reason);
	check_reason(reason);
	int copy = handshake->fd = dup(handshake->fd);
	require(handshake_open_link(handshake, &callbacks, &link) == 0);
	if (link->fd != copy)
		close(copy);
	close_link(link);
}

static void say(int fd, struct hello hello)
{
	maybe_damage(script, &hello, take_flag(script) ? offsetof(struct hello, invitation) : sizeof hello);
	size_t size = take_misbehaviour(script) ? take_below(script, sizeof hello) : sizeof hello,
	       cut = take_below(script, size);
	send(fd, &hello, cut, MSG_DONTWAIT);
	service_turn();
	send(fd, (char *)&hello + cut, size - cut, MSG_DONTWAIT);
	service_turn();
}

static bool hear(int fd, struct hello *hello)
{
	return recv(fd, hello, sizeof *hello, MSG_DONTWAIT) == sizeof *hello;
}

/* Returns the sound memory, or in its place something that must be refused. */
static int maybe_spoil(int memory_fd, bool *is_spoilt)
{
	if (!(*is_spoilt = take_misbehaviour(script)))
		return memory_fd;
	off_t size = lseek(memory_fd, 0, SEEK_END);
	size_t kind = take_below(script, 4);
	close(memory_fd);
	if (kind == 0)
		return sealed_memory_create("other", (size_t)size + take_size(script, (size_t)size));
	if (kind == 1)
		return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int unsealed = kind == 2 ? memfd_create("unsealed", MFD_CLOEXEC) : -1;
	require(unsealed < 0 || ftruncate(unsealed, size) == 0);
	return unsealed;
}

static bool arrived(struct acceptor *acceptor, struct arrival *arrival)
{
	(void)acceptor;
	const struct segment_shape shape = agreement_shape(&arrival->agreement);
	struct handshake handshake = { .agreement = arrival->agreement,
		                       .fd = arrival->fd,
		                       .unix_fd = arrival->unix_fd };
	arrival->unix_fd = -1;
	require(arrival->memory_fd < 0 || segment_map(arrival->memory_fd, &shape, &handshake.segment) == 0);
	check_handshake(&handshake);
	outcome.count++;
	return true;
}

/* Returns the socket, and whether the listener has reason to refuse the memory. */
static int hand_over_memory(const struct agreement *agreement, struct invitation invitation, bool *is_spoilt)
{
	const struct segment_shape shape = agreement_shape(agreement);
	int unix_fd = rendezvous_reach(&invitation), memory_fd = maybe_spoil(segment_create(&shape), is_spoilt);
	maybe_damage(script, invitation.secret, sizeof invitation.secret);
	if (unix_fd >= 0)
		rendezvous_hand_over(unix_fd, &invitation, memory_fd);
	sys_close(memory_fd);
	return unix_fd;
}

static void hang_up_or_fall_silent(int fd)
{
	if (take_flag(script))
		shutdown(fd, SHUT_WR);
	else
		service_fire_all();
	service_turn();
}

static void check_outcome(unsigned common_paths)
{
	if (script->has_damaged)
		return;
	require((outcome.count == 1 && !outcome.error) == (common_paths != 0));
	require(!common_paths || outcome.path == (common_paths & path_bit(PATH_SHM) ? PATH_SHM : PATH_TCP));
}

static void play_dialer(enum service service)
{
	struct acceptor acceptor = { .fd = listener, .listener_terms.terms = take_terms(service), .arrived = arrived };
	struct agreement agreement = { .side = SIDE_DIALER, .terms[SIDE_DIALER] = take_terms(service) };
	const struct terms *terms = &agreement.terms[SIDE_DIALER];
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), unix_fd = -1;
	bool is_spoilt = false;
	outcome.allowed_paths = acceptor.listener_terms.terms.paths;
	require(acceptor_start(&acceptor) == 0 && connect(fd, (struct sockaddr *)&place, place_size) == 0);
	agreement.choice = choice_begin(terms->paths, SIDE_DIALER);
	struct hello ask = hello_make(HELLO_ASK, terms, &agreement.choice), offer;
	require(sys_random(&ask.invitation, sizeof ask.invitation) == 0);
	say(fd, ask);
	if (hear(fd, &offer) && choice_best(&offer.choice) == PATH_SHM) {
		agreement.terms[SIDE_LISTENER] = hello_terms(&offer);
		unix_fd = hand_over_memory(&agreement, ask.invitation, &is_spoilt);
		say(fd, hello_make(HELLO_TRIED, terms, &offer.choice));
	}
	hang_up_or_fall_silent(fd);
	require(acceptor_is_idle(&acceptor) && outcome.count <= 1);
	require(!is_spoilt || outcome.count == 0 || outcome.path != PATH_SHM);
	check_outcome(terms->paths & outcome.allowed_paths);
	acceptor_abandon(&acceptor);
	own_fd_close(&unix_fd);
	close(fd);
}

static void dialed(void *owner, struct handshake *handshake, int error, const char *reason)
{
	(void)owner;
	outcome.count++;
	outcome.error = error;
	require(error <= 0 && !error == (handshake != NULL));
	if (handshake)
		check_handshake(handshake);
	else
		check_reason(reason);
}

static void play_listener(enum service service)
{
	const struct terms theirs = take_terms(service), own = take_terms(service);
	struct choice choice = choice_begin(own.paths, SIDE_LISTENER);
	struct rendezvous rendezvous = RENDEZVOUS_CLOSED;
	struct hello ask, tried;
	struct dial *dial;
	char reason[REASON_MAX];
	int their_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	outcome.allowed_paths = theirs.paths;
	require(dial_start(their_fd, (struct sockaddr *)&place, place_size, &theirs, dialed, NULL, &dial, reason) == 0);
	int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	service_turn();
	require(hear(fd, &ask) && hello_check(&ask, sizeof ask, HELLO_ASK, service, reason) == 0);
	const struct terms heard = hello_terms(&ask);
	require(heard.send_buffer == theirs.send_buffer && heard.receive_buffer == theirs.receive_buffer &&
	        heard.map_slots == theirs.map_slots);
	choice_merge(&choice, &ask.choice);
	if (!take_misbehaviour(script))
		rendezvous_open(&rendezvous, &ask.invitation);
	say(fd, hello_make(HELLO_OFFER, &own, &choice));
	for (int step = 0; step < STEPS_MAX && hear(fd, &tried); step++)
		say(fd, hello_make(HELLO_VERDICT, &own, take_flag(script) ? &tried.choice : &choice));
	hang_up_or_fall_silent(fd);
	require(outcome.count == 1);
	check_outcome(own.paths & theirs.paths);
	rendezvous_close(&rendezvous, &ask.invitation);
	close(their_fd);
	close(fd);
}

/* The names stay whole, so that the answer goes to no socket but ours. */
static void play_inviter(void)
{
	struct invite invite;
	struct hello hello;
	struct link *answering, *inviting;
	require(invite_open(&invite, &hello) == 0);
	maybe_damage(script, &hello, offsetof(struct hello, invitation));
	maybe_damage(script, hello.invitation.secret, sizeof hello.invitation.secret);
	int answered =
		invite_answer(&hello, take_misbehaviour(script) ? take_below(script, sizeof hello) : sizeof hello,
	                      &callbacks, &answering);
	int collected = invite_collect(&invite, &callbacks, &inviting);
	require(answered == 0 || (answered == -EPROTO && script->has_damaged));
	require((collected == 0) ==
	        (answered == 0 && memcmp(&hello.invitation, &invite.invitation, sizeof hello.invitation) == 0));
	if (answered == 0)
		close_link(answering);
	if (collected == 0)
		close_link(inviting);
	invite_close(&invite);
}

static void play_discovery_peer(void)
{
	char pending[PENDING_HANDSHAKE_MAX];
	struct plain_rings pair;
	bool is_spoilt;
	int channel[2], sent_fd = maybe_spoil(plain_rings_create(), &is_spoilt), memory_fd = -1;
	size_t size = take_misbehaviour(script) ? take_size(script, pending_handshake_size) : pending_handshake_size;
	connect_unix_pair(channel);
	struct discovery discovery = { .fd = own_fd_private(channel[1]), .came_first = true };
	memcpy(pending, sound_pending_handshake, sizeof pending);
	maybe_damage(script, pending, size);
	require(send_with_fds(channel[0], pending, size, (int[]){ sent_fd, take_flag(script) ? listener : -1 }) > 0);
	int error = discovery_step(&discovery, tcp_ends[0], true, &memory_fd);
	bool is_sound = size == pending_handshake_size && memcmp(pending, sound_pending_handshake, size) == 0;
	require(is_sound ? error == 0 || sent_fd < 0
	                 : (error == -EPROTO || error == -EPROTONOSUPPORT) && discovery.fd < 0);
	if (!error) {
		require((plain_rings_map(memory_fd, false, &pair) != 0) == is_spoilt);
		if (!is_spoilt)
			plain_rings_unmap(&pair);
		close(memory_fd);
	}
	discovery_abandon(&discovery);
	sys_close(sent_fd);
	close(channel[0]);
}

static void run(struct input *input)
{
	script = input;
	outcome = (struct outcome){ .path = PATH_COUNT };
	take_fault_rate(input);
	enum service service = take_flag(input) ? SERVICE_STREAM : SERVICE_ENDPOINT;
	size_t part = take_below(input, 8);
	control_lock();
	if (part < 3)
		play_dialer(service);
	else if (part < 6)
		play_listener(service);
	else if (part == 6)
		play_inviter();
	else
		play_discovery_peer();
	control_unlock();
}

static void capture_handshake_message(void)
{
	struct discovery first = { .fd = -1 }, second = { .fd = -1 };
	int memory_fd;
	connect_tcp_pair(tcp_ends);
	require(discovery_step(&first, tcp_ends[0], true, &memory_fd) == -EINPROGRESS);
	require(discovery_step(&second, tcp_ends[1], true, &memory_fd) == 0);
	int channel = accept4(first.fd, NULL, NULL, SOCK_CLOEXEC);
	pending_handshake_size = (size_t)recv(channel, sound_pending_handshake, sizeof sound_pending_handshake, 0);
	require(pending_handshake_size - 1 < PENDING_HANDSHAKE_MAX);
	close(channel);
	close(memory_fd);
	discovery_abandon(&first);
	discovery_abandon(&second);
}

static void set_up(void)
{
	fabric_disable();
	place.sun_family = AF_UNIX;
	listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	require(bind(listener, (struct sockaddr *)&place, sizeof place.sun_family) == 0 && listen(listener, 1) == 0);
	require(getsockname(listener, (struct sockaddr *)&place, &place_size) == 0);
	capture_handshake_message();
}

const struct target target = { .set_up = set_up, .run = run, .short_runs = 2000 };
