/* The interface between shunt bench and its tests. A "kind" of test is one file in kinds/ that fills in a struct kind
 * and passes it to REGISTER_KIND. Sizes, warm-up, repeats, statistics and output are common to all kinds. Nothing here
 * assumes that a kind uses sockets. */
#pragma once

#include "cli/bench/clock.h"
#include "cli/bench/control.h"
#include "cli/bench/meter.h"
#include "cli/bench/params.h"
#include "cli/bench/placement.h"
#include "cli/problem.h"

enum { PATH_TEXT_MAX = 16, REASON_TEXT_MAX = 256 };

/* What client and server agreed in their hellos. It lasts as long as the control connection. */
struct benchmark {
	struct control *control; /* test connections use the same pair of IP addresses */
	const struct params *params;
	struct placement placement;
	uint16_t data_port; /* the port on which the server's end of a test listens; 0 for any */
};

/* A trial is one end of one kind of test over one transport, from the kind's `open` to its `close`. */
struct trial {
	const struct benchmark *benchmark;
	const struct kind *kind;
	const struct transport *transport;
	bool is_client;
	void *state; /* private to the kind */
	/* On one of shunt's transports, `open` stores the path and the reason that the library reports. */
	char path[PATH_TEXT_MAX], reason[REASON_TEXT_MAX];
	const char *way; /* how the latest put or get reached the memory, or NULL */
	struct meter meter;
};

/* The work of one call to a kind's `run`. */
struct workload {
	size_t size;
	uint64_t count; /* of messages in a burst */
	uint64_t iterations;
	uint64_t rate; /* round trips a second, or 0 for as fast as they go; only the client knows it */
};

/* How a kind's workload is sized, and which figure is its result. */
enum shape {
	ROUND_TRIPS, /* count is 1, and iterations grow to fill the time; the result is the median round trip */
	BURSTS,      /* count grows to fill the time; the result is messages a second */
	SWEEP,       /* checks the sizes up to the workload's, with no warm-up and no repeats */
};

/* Flags that describe a kind or a variant. */
enum trait {
	STANDARD = 1 << 0,    /* runs unless --test leaves it out */
	ON_ENDPOINT = 1 << 1, /* uses shunt.h, and so cannot be served by a forked child */
	MESSAGES = 1 << 2,    /* takes sizes from 0 to SHUNT_MESSAGE_MAX */
	UNORDERED = 1 << 3,
	UNRELIABLE = 1 << 4,
	ON_MALLOC = 1 << 5,   /* its regions are registered, not allocated by the library */
	NOTIFIES = 1 << 6,    /* each access carries a completion message */
	GETS = 1 << 7,        /* gets instead of puts; its time is a whole round trip */
	MAPS_STREAM = 1 << 8, /* maps a buffer on the stream with riomap */
	MULTIPLEXES = 1 << 9, /* can run on several connections at once */
};

struct variant {
	const char *name;
	unsigned traits;      /* added to the traits of the kind */
	size_t headline_size; /* if not 0, a run without --test or --size measures this size */
};

/* A kind of test. Both ends call each operation at the same time. Every wait in an operation should end when
 * stop_signal is set, and after STALL_LIMIT_S without progress. */
struct kind {
	const char *name;    /* what is measured, such as "latency" */
	const char *variant; /* by what means, such as "stream"; kind_register sets this and headline_size */
	size_t headline_size;
	unsigned traits;
	int order; /* position in the printed table, lowest first */
	enum shape shape;
	unsigned transports; /* those that it runs on, as a mask of transport_bit() */
	/* Connects the two ends. May return UNAVAILABLE, and must pass on an error from trial_receive_setup
	 * unchanged. */
	int (*open)(struct trial *trial);
	/* Waits for the other end, then does the work between meter_start and meter_stop. */
	int (*run)(struct trial *trial, const struct workload *workload);
	/* Frees trial->state. It is also called after a failed `open`, and with --fork in both server processes. */
	void (*close)(struct trial *trial);
	struct kind *next; /* the list of registered kinds */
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
/* Returns the registered kind with this name and variant, or NULL. */
const struct kind *kind_find(const char *name, const char *variant);
bool kind_takes_size(const struct kind *kind, uint64_t size);
/* The list is the value of --test, and is comma-separated. An item that is a full name, VARIANT-NAME, picks that kind,
 * and "all" picks every kind. Any other item picks the kinds whose full names contain all of its hyphenated words.
 * kind_list_check fails if an item picks nothing. */
int kind_list_check(const char *list);
bool kind_list_picks(const char *list, const struct kind *kind);

static inline bool trial_has(const struct trial *trial, enum trait trait)
{
	return trial->kind->traits & trait;
}

/* For use in `open`: passes a few bytes, such as an address or a key, over the control connection. The receiver must
 * ask for exactly the length that was sent. */
int trial_send_setup(struct trial *trial, const void *bytes, size_t length);
int trial_receive_setup(struct trial *trial, void *bytes, size_t length);

/* Whether the ends should sleep while they wait. Unless told otherwise they spin, but not on a shared CPU. */
bool benchmark_blocks(const struct benchmark *benchmark);
