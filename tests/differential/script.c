#include "script.h"

#include "forms.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

static const struct {
	unsigned weight;
	unsigned one_script_in; /* with every upset in every script, few connections would stay busy for long */
	enum verb verb;
} actions[ACTIONS] = {
	[STEP_WRITE] = { 200, 1, DO_WRITE },
	[STEP_READ] = { 260, 1, DO_READ },
	[STEP_QUERY] = { 50, 1, DO_QUERY },
	[STEP_POLL] = { 100, 2, DO_POLL },
	[STEP_EPOLL_CTL] = { 70, 1, DO_EPOLL_CTL },
	[STEP_EPOLL_WAIT] = { 140, 1, DO_EPOLL_WAIT },
	[STEP_SET] = { 20, 2, DO_SET },
	[STEP_FLIP_OTHER] = { 15, 3, DO_FINISH },
	[STEP_SIGNAL] = { 30, 2, DO_FINISH },
	[STEP_DUP] = { 12, 2, DO_DUP },
	[STEP_FLOOD] = { 5, 4, DO_FINISH },
	[STEP_CLOSE] = { 14, 2, DO_CLOSE },
	[STEP_SHUTDOWN] = { 8, 3, DO_SHUTDOWN },
	[STEP_FORK] = { 8, 3, DO_FORK },
	[STEP_EXEC] = { 5, 5, DO_EXEC },
	[STEP_EXIT] = { 6, 3, DO_EXIT },
	[STEP_PASS] = { 6, 5, DO_SEND_FD },
	[STEP_PAUSE] = { 4, 12, DO_FINISH },
	[STEP_KILL] = { 6, 3, DO_FINISH },
	[STEP_STOP] = { 30, 3, DO_FINISH },
	[STEP_BACKLOG] = { 8, 3, DO_FINISH },
	[STEP_CONNECT] = { 25, 1, DO_CONNECT },
};

struct author {
	uint64_t state;
	struct script *script;
	unsigned weights[ACTIONS], total_weight;
	unsigned ends;
	size_t size_max;
	bool is_unusual, is_urgent, prefers_edges;
};

static unsigned below(struct author *author, uint64_t limit)
{
	/* SplitMix64, which makes unrelated numbers of neighbouring seeds. */
	uint64_t x = author->state += 0x9e3779b97f4a7c15;
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return (unsigned)((x ^ x >> 31) % limit);
}

static int sometimes(struct author *author, unsigned one_in, unsigned flag)
{
	return below(author, one_in) ? 0 : (int)flag;
}

static unsigned choose_form(struct author *author, enum verb verb)
{
	for (;;) {
		unsigned form = below(author, form_count(verb));
		if (!(form_of(verb, form)->traits & IS_UNUSUAL) || (author->is_unusual && !below(author, 4)))
			return form;
	}
}

struct odds {
	unsigned one_in, flag;
};

static int choose_among(struct author *author, const struct odds *odds)
{
	int flags = 0;
	for (; odds->one_in; odds++)
		flags |= sometimes(author, odds->one_in, odds->flag);
	return flags;
}

static int choose_flags(struct author *author, enum action action)
{
	static const struct odds reading[] = {
		{ 2, MSG_DONTWAIT }, { 5, MSG_PEEK }, { 6, MSG_WAITALL }, { 10, MSG_TRUNC }, { 0 }
	};
	static const struct odds writing[] = { { 3, MSG_DONTWAIT }, { 2, MSG_NOSIGNAL }, { 0 } };
	static const struct odds waiting[] = { { 4, POLLOUT },    { 2, POLLRDHUP },   { 4, POLLPRI },
		                               { 8, POLLRDNORM }, { 16, POLLWRNORM }, { 0 } };
	int flags;
	switch (action) {
	case STEP_READ:
	case STEP_WRITE:
		flags = choose_among(author, action == STEP_READ ? reading : writing);
		return flags | sometimes(author, 12, author->is_urgent ? MSG_OOB : 0);
	case STEP_POLL:
	case STEP_EPOLL_CTL:
		flags = choose_among(author, waiting);
		flags |= POLLIN ^ sometimes(author, 8, POLLIN);
		if (action == STEP_POLL)
			return flags;
		flags |= sometimes(author, author->prefers_edges ? 1 : 4, EPOLLET);
		return flags | sometimes(author, 5, EPOLLONESHOT);
	default:
		return 0;
	}
}

static int choose_timeout(struct author *author, enum action action)
{
	if (!below(author, action == STEP_READ ? 60 : 25))
		return 1;
	return below(author, 3) ? 0 : FOREVER;
}

static struct step *add(struct author *author, enum action action, int end)
{
	struct script *script = author->script;
	struct step *step = &script->steps[script->length];
	*step = (struct step){ .number = script->length++, .action = action, .end = end };
	/* One at a time: the order in which an initialiser is evaluated depends on the compiler. */
	step->holder = below(author, 4) ? 0 : below(author, SLOTS);
	step->thread = below(author, THREADS);
	step->form = choose_form(author, actions[action].verb);
	step->choice = below(author, UINT32_MAX);
	step->flags = choose_flags(author, action);
	step->timeout_ms = choose_timeout(author, action);
	size_t size_max = below(author, 2) ? 16 : author->size_max * (action == STEP_READ ? 2 : 1);
	step->size = below(author, 40) ? 1 + below(author, size_max) : 0;
	return step;
}

/* Enough plain traffic for the connection to leave TCP, or to leave it again. */
enum { CHAT_ROUNDS = 6 };

static void add_chat(struct author *author, int end)
{
	for (int round = 0; round < CHAT_ROUNDS; round++, end ^= 1) {
		for (int reads = 0; reads < 2; reads++) {
			struct step *step = add(author, reads ? STEP_READ : STEP_WRITE, end ^ reads);
			step->holder = 0;
			step->form = reads ? FORM_RECV : FORM_PLAIN;
			step->flags = reads ? MSG_DONTWAIT : 0;
			step->timeout_ms = 0;
			step->size = reads ? 2 * author->size_max : 8;
		}
	}
}

static enum action choose_action(struct author *author)
{
	enum action action = 0;
	for (unsigned rest = below(author, author->total_weight); rest >= author->weights[action]; action++)
		rest -= author->weights[action];
	return action;
}

void script_generate(struct script *script, uint64_t seed)
{
	struct author author = { .state = seed, .script = script };
	for (int action = 0; action < ACTIONS; action++) {
		author.weights[action] =
			(unsigned)sometimes(&author, actions[action].one_script_in, actions[action].weight);
		author.total_weight += author.weights[action];
	}
	author.ends = 2 + 2 * below(&author, CONNECTIONS);
	author.size_max = (size_t)64 << 4 * below(&author, 3);
	author.is_unusual = !below(&author, 5);
	author.is_urgent = !below(&author, 8);
	author.prefers_edges = !below(&author, 3);

	script->length = 0;
	for (int end = 0; end < (int)author.ends; end += 2) {
		add(&author, STEP_CONNECT, end);
		if (below(&author, 4))
			add_chat(&author, end);
	}
	while (script->length < STEPS_MAX - 2 * CHAT_ROUNDS) {
		int end = (int)below(&author, author.ends);
		if (below(&author, 80))
			add(&author, choose_action(&author), end);
		else
			add_chat(&author, end);
	}
}
