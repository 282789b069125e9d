#include "script.h"

#include "forms.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

static const struct {
	unsigned weight;
	/* With every disruptive step in every script, few connections would stay busy for long. */
	unsigned one_script_in;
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

struct generator {
	uint64_t state;
	struct script *script;
	unsigned weights[ACTIONS], total_weight;
	unsigned ends;
	size_t size_max;
	bool is_unusual, is_urgent, prefers_edges;
};

static unsigned below(struct generator *generator, uint64_t limit)
{
	/* SplitMix64, which makes unrelated numbers of neighbouring seeds. */
	uint64_t x = generator->state += 0x9e3779b97f4a7c15;
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return (unsigned)((x ^ x >> 31) % limit);
}

static int sometimes(struct generator *generator, unsigned one_in, unsigned flag)
{
	return below(generator, one_in) ? 0 : (int)flag;
}

static unsigned choose_form(struct generator *generator, enum verb verb)
{
	for (;;) {
		unsigned form = below(generator, form_count(verb));
		if (!(form_of(verb, form)->traits & IS_UNUSUAL) || (generator->is_unusual && !below(generator, 4)))
			return form;
	}
}

struct odds {
	unsigned one_in, flag;
};

static int choose_among(struct generator *generator, const struct odds *odds)
{
	int flags = 0;
	for (; odds->one_in; odds++)
		flags |= sometimes(generator, odds->one_in, odds->flag);
	return flags;
}

static int choose_flags(struct generator *generator, enum action action)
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
		flags = choose_among(generator, action == STEP_READ ? reading : writing);
		return flags | sometimes(generator, 12, generator->is_urgent ? MSG_OOB : 0);
	case STEP_POLL:
	case STEP_EPOLL_CTL:
		flags = choose_among(generator, waiting);
		flags |= POLLIN ^ sometimes(generator, 8, POLLIN);
		if (action == STEP_POLL)
			return flags;
		flags |= sometimes(generator, generator->prefers_edges ? 1 : 4, EPOLLET);
		return flags | sometimes(generator, 5, EPOLLONESHOT);
	default:
		return 0;
	}
}

static int choose_timeout(struct generator *generator, enum action action)
{
	if (!below(generator, action == STEP_READ ? 60 : 25))
		return 1;
	return below(generator, 3) ? 0 : FOREVER;
}

static struct step *add(struct generator *generator, enum action action, int end)
{
	struct script *script = generator->script;
	struct step *step = &script->steps[script->length];
	*step = (struct step){ .number = script->length++, .action = action, .end = end };
	/* One at a time: the order in which an initialiser is evaluated depends on the compiler. */
	step->holder = below(generator, 4) ? 0 : below(generator, SLOTS);
	step->thread = below(generator, THREADS);
	step->form = choose_form(generator, actions[action].verb);
	step->choice = below(generator, UINT32_MAX);
	step->flags = choose_flags(generator, action);
	step->timeout_ms = choose_timeout(generator, action);
	size_t size_max = below(generator, 2) ? 16 : generator->size_max * (action == STEP_READ ? 2 : 1);
	step->size = below(generator, 40) ? 1 + below(generator, size_max) : 0;
	return step;
}

/* Enough plain traffic for the connection to leave TCP, or to leave it again. */
enum { CHAT_ROUNDS = 6 };

static void add_chat(struct generator *generator, int end)
{
	for (int round = 0; round < CHAT_ROUNDS; round++, end ^= 1) {
		for (int reads = 0; reads < 2; reads++) {
			struct step *step = add(generator, reads ? STEP_READ : STEP_WRITE, end ^ reads);
			step->holder = 0;
			step->form = reads ? FORM_RECV : FORM_PLAIN;
			step->flags = reads ? MSG_DONTWAIT : 0;
			step->timeout_ms = 0;
			step->size = reads ? 2 * generator->size_max : 8;
		}
	}
}

static enum action choose_action(struct generator *generator)
{
	enum action action = 0;
	for (unsigned rest = below(generator, generator->total_weight); rest >= generator->weights[action]; action++)
		rest -= generator->weights[action];
	return action;
}

void script_generate(struct script *script, uint64_t seed)
{
	struct generator generator = { .state = seed, .script = script };
	for (int action = 0; action < ACTIONS; action++) {
		generator.weights[action] =
			(unsigned)sometimes(&generator, actions[action].one_script_in, actions[action].weight);
		generator.total_weight += generator.weights[action];
	}
	generator.ends = 2 + 2 * below(&generator, CONNECTIONS);
	generator.size_max = (size_t)64 << 4 * below(&generator, 3);
	generator.is_unusual = !below(&generator, 5);
	generator.is_urgent = !below(&generator, 8);
	generator.prefers_edges = !below(&generator, 3);

	script->length = 0;
	for (int end = 0; end < (int)generator.ends; end += 2) {
		add(&generator, STEP_CONNECT, end);
		if (below(&generator, 4))
			add_chat(&generator, end);
	}
	while (script->length < STEPS_MAX - 2 * CHAT_ROUNDS) {
		int end = (int)below(&generator, generator.ends);
		if (below(&generator, 80))
			add(&generator, choose_action(&generator), end);
		else
			add_chat(&generator, end);
	}
}
