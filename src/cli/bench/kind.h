/* A kind of test: one file in kinds/ that fills in a struct kind and names it in REGISTER_KIND. The sizes, warm-up,
 * repeats, statistics and output are common to all kinds. Nothing here assumes that a kind uses sockets. */
#pragma once

#include "cli/bench/clock.h"
#include "cli/bench/control.h"
#include "cli/bench/meter.h"
#include "cli/bench/params.h"
#include "cli/bench/placement.h"
#include "cli/problem.h"

enum { PATH_TEXT_MAX = 16, REASON_TEXT_MAX = 256 };

/* What the two ends have agreed. */
struct session {
	struct control *control; /* its addresses are ones on which the two ends reach each other */
	const struct params *params;
	struct placement placement;
	uint16_t data_port; /* on the server, where a kind should listen; 0 for any port */
};

/* One end of one kind of test, over one transport. */
struct trial {
	const struct session *session;
	const struct kind *kind;
	const struct transport *transport;
	bool is_client;
	void *state; /* the kind's own */
	/* On a transport of shunt's, `open` fills these in with what the library says. */
	char path[PATH_TEXT_MAX], reason[REASON_TEXT_MAX];
	const char *way; /* how the latest put or get reached the memory, or NULL */
	struct meter meter;
};

struct workload {
	size_t size;
	uint64_t count; /* of messages in a burst */
	uint64_t iterations;
	uint64_t rate; /* round trips a second, or 0 for as fast as they go; only the client knows it */
};

enum shape {
	ROUND_TRIPS, /* count is 1 and iterations fill the time; judged by the median of meter_lap */
	BURSTS,      /* count fills the time; judged by messages a second */
	SWEEP,       /* checks the sizes up to the workload's, with no warm-up and no repeats */
};

enum trait {
	STANDARD = 1 << 0,    /* runs unless --test leaves it out */
	ON_ENDPOINT = 1 << 1, /* uses shunt.h, and so cannot be served by a forked child */
	MESSAGES = 1 << 2,    /* its sizes are those of a message, from 0 */
	UNORDERED = 1 << 3,
	UNRELIABLE = 1 << 4,
	ON_MALLOC = 1 << 5,   /* its regions are registered, not allocated by the library */
	NOTIFIES = 1 << 6,    /* each access carries a completion message */
	GETS = 1 << 7,        /* and does not put; its time is then a whole round trip */
	MAPS_STREAM = 1 << 8, /* with riomap */
	MULTIPLEXES = 1 << 9, /* can run on several connections at once */
};

struct variant {
	const char *name;
	unsigned traits;      /* beyond those of its kind */
	size_t headline_size; /* if not 0, a plain run has a row of this size */
};

/* Both ends run each operation at the same time. A wait should end on stop_signal, and after STALL_LIMIT_S. */
struct kind {
	const char *name;    /* what is measured, such as "latency" */
	const char *variant; /* by what means, such as "stream"; filled in by the registry, as is the next */
	size_t headline_size;
	unsigned traits;
	int order; /* in the table, lowest first */
	enum shape shape;
	unsigned transports; /* of transport_bit() */
	/* Connects the two ends. May return UNAVAILABLE; pass on what trial_receive_setup returns. */
	int (*open)(struct trial *trial);
	/* Waits for the other end, then does the work between meter_start and meter_stop. */
	int (*run)(struct trial *trial, const struct workload *workload);
	/* Also called after a failed open, and with --fork in both server processes. */
	void (*close)(struct trial *trial);
	struct kind *next; /* the registry's */
};

#define VARIANT(name, traits, headline_size)                                                                           \
	{                                                                                                              \
		(name), (traits), (headline_size)                                                                      \
	}

/* Registers a copy of `model` for each VARIANT that follows it. */
#define REGISTER_KIND(model, ...)                                                                                      \
	__attribute__((constructor)) static void register_##model(void)                                                \
	{                                                                                                              \
		static const struct variant variants[] = { __VA_ARGS__ };                                              \
		static struct kind copies[sizeof variants / sizeof *variants];                                         \
		for (size_t i = 0; i < sizeof variants / sizeof *variants; i++)                                        \
			kind_register(&copies[i], &(model), &variants[i]);                                             \
	}

void kind_register(struct kind *kind, const struct kind *model, const struct variant *variant);
const struct kind *kind_first(void);
/* NULL if there is none. */
const struct kind *kind_find(const char *name, const char *variant);
bool kind_takes_size(const struct kind *kind, uint64_t size);
/* A list is comma-separated. An item that is a full name, VARIANT-NAME, picks that kind, and "all" picks every one.
 * Any other picks those whose full names have all of its hyphenated words. */
int kind_list_check(const char *list);
bool kind_list_picks(const char *list, const struct kind *kind);

static inline bool trial_has(const struct trial *trial, enum trait trait)
{
	return trial->kind->traits & trait;
}

/* During `open`, carries a few bytes, such as an address or a key, to the other end, which expects just as many. */
int trial_send_setup(struct trial *trial, const void *bytes, size_t length);
int trial_receive_setup(struct trial *trial, void *bytes, size_t length);

/* Whether the ends should sleep while they wait. Unless told otherwise they spin, but not on a shared CPU. */
bool session_blocks(const struct session *session);
