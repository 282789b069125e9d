#include "core/plain/session/challenge.h"

#include <string.h>
#include <sys/random.h>

#include "base/process.h"
#include "base/settings.h"
#include "core/plain/tcp.h"

enum {
	TURNS_A_TOKEN = 64,
	/* A proxy or a twin would have to guess at least this many coins, and usually all 64. */
	HEADS_MIN = 24,
	TURNS_BETWEEN_TOKENS = 8, /* on average */
	/* The ends get busy at different times, so an attempt lasts long enough for theirs to overlap. */
	TURNS_MAX = 384,
	CALLS_MAX = 4096,
	ATTEMPTS_MAX = 8,
	SECONDS_A_TICK = 8,
	SECONDS_A_QUICK_TICK = 1,
	SENT_PARITY = 1,
	RECEIVED_PARITY = 2,
};

static bool has_folder(void)
{
	return settings()->dir[0];
}

/* A connecting end cannot see NAT. Without a folder it only counts, so that a remote peer sees nothing unusual. */
bool challenge_is_worth_trying(int fd, bool was_accepted)
{
	return has_folder() || !was_accepted || tcp_was_redirected(fd);
}

/* Later attempts begin at a tick of the clock that the whole host shares, so that both ends make them together.
 * Ends that have met tick quickly at first, since after a session they seldom become ready at the same turn. */
static uint8_t present_tick(const struct challenge *challenge)
{
	bool is_quick = challenge->has_met && challenge->attempts < ATTEMPTS_MAX;
	struct timespec now = { 0 };
	clock_gettime(CLOCK_REALTIME, &now);
	return (uint8_t)(now.tv_sec / (is_quick ? SECONDS_A_QUICK_TICK : SECONDS_A_TICK));
}

bool challenge_is_due(struct challenge *challenge)
{
	return challenge->calls > 0 || challenge->attempts == 0 || challenge->tick != present_tick(challenge);
}

bool challenge_has_failed(struct challenge *challenge, bool *is_last)
{
	if (challenge->turns < TURNS_MAX && challenge->calls < CALLS_MAX)
		return false;
	uint8_t attempts = (uint8_t)(challenge->attempts + (challenge->attempts < ATTEMPTS_MAX));
	*challenge = (struct challenge){ .is_on = true, .has_met = challenge->has_met, .attempts = attempts };
	challenge->tick = present_tick(challenge);
	/* A peer that we have met may be held up for any length of time, as by a child that holds its socket. */
	*is_last = !challenge->has_met && (attempts == ATTEMPTS_MAX || (!has_folder() && attempts == 2));
	return true;
}

static bool toss(void)
{
	static uint64_t coins;
	static unsigned left;
	static uint32_t epoch; /* a forked child must not repeat its parent's coins */
	if (left == 0 || epoch != process_epoch)
		left = sys(SYS_getrandom, &coins, sizeof coins, GRND_NONBLOCK) == sizeof coins ? 64 : 0;
	epoch = process_epoch;
	return left > 0 && (coins >> --left & 1);
}

/* Shifts in whether `count` has changed its parity since the last turn. */
static void record(struct challenge *challenge, uint64_t *history, uint8_t which, uint32_t count)
{
	bool has_changed = (count & 1) != !!(challenge->parities & which);
	*history = *history << 1 | has_changed;
	challenge->parities ^= has_changed ? which : 0;
}

static void take_turn(struct challenge *challenge, int fd, bool tosses, struct tcp_acks acks)
{
	const uint32_t before = acks.sent;
	if (tosses && toss()) {
		tcp_acknowledge_now(fd);
		tcp_count_acks(fd, &acks);
	}
	challenge->caused = challenge->caused << 1 | (acks.sent != before);
	record(challenge, &challenge->sent, SENT_PARITY, acks.sent);
}

static bool has_tossed_enough(const struct challenge *challenge)
{
	return __builtin_popcountll(challenge->caused) >= HEADS_MIN;
}

static uint64_t scramble(uint64_t number)
{
	number = (number ^ number >> 31) * UINT64_C(0x9e3779b97f4a7c15);
	return (number ^ number >> 29) * UINT64_C(0x9e3779b97f4a7c15);
}

/* `position` counts the bytes that the connecting end has sent. Both ends know it, so it picks the turns that give a
 * token. */
static bool gives_token(const struct challenge *challenge, uint64_t position)
{
	return challenge->turns > TURNS_A_TOKEN && (scramble(position) >> 32) % TURNS_BETWEEN_TOKENS == 0;
}

/* Enough of the token must come from one end's coins. The token says whether the accepting end's do, so that the other
 * meets it only if those, or its own, are enough. */
static void add_token(struct challenge_tokens *out, uint64_t by_connector, uint64_t by_acceptor, uint64_t position,
                      bool acceptor_tossed_enough)
{
	const uint64_t words[] = { by_connector ^ scramble(position << 1 | acceptor_tossed_enough), by_acceptor };
	_Static_assert(sizeof words == HELLO_TOKEN, "they make a token");
	memcpy(out->tokens[out->count++], words, sizeof words);
}

struct challenge_tokens challenge_step(struct challenge *challenge, int fd, bool was_accepted, bool is_sending)
{
	struct challenge_tokens out = { 0 };
	struct tcp_acks acks;
	challenge->calls++;
	if (!is_sending || tcp_count_acks(fd, &acks) != 0 || (uint32_t)acks.bytes_received == challenge->bytes_received)
		return out;
	challenge->bytes_received = (uint32_t)acks.bytes_received;
	challenge->turns++;
	record(challenge, &challenge->received, RECEIVED_PARITY, acks.received);
	/* A round is the connecting end's turn and then the other's. So the former learns how it ended a turn later. */
	if (was_accepted) {
		take_turn(challenge, fd, true, acks);
		if (gives_token(challenge, acks.bytes_received))
			add_token(&out, challenge->received, challenge->sent, acks.bytes_received,
			          has_tossed_enough(challenge));
		return out;
	}
	const uint64_t position = acks.bytes_acked - 1; /* less the SYN */
	if (gives_token(challenge, position)) {
		add_token(&out, challenge->sent, challenge->received, position, true);
		if (has_tossed_enough(challenge))
			add_token(&out, challenge->sent, challenge->received, position, false);
	}
	take_turn(challenge, fd, has_folder(), acks);
	return out;
}
