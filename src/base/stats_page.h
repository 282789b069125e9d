/* A connection's slot in this process's stats page (base/stats_layout.h), which the cores keep up to date. Where there
 * can be no slot, as when descriptors are short, the connection still works. These calls are safe in a signal
 * handler. */
#pragma once

#include "base/process.h"
#include "base/settings.h"
#include "base/stats_layout.h"
#include "base/sys.h"

_Static_assert((int)STATS_SHM == PATH_SHM && (int)STATS_RDMA == PATH_RDMA && (int)STATS_TCP == PATH_TCP,
               "enum path converts to enum stats_path");

/* Starts as zeros. A forked child finds it closed, and may open it again. */
struct stats_slot {
	_Atomic uint32_t epoch;
	uint32_t slot;
	struct stats_entry *entry;
};

enum flow { FLOW_SENT, FLOW_RECEIVED };

/* Fills in a description, with the inode and addresses of socket `fd` unless that is negative. `reason` is cut to
 * fit. */
void stats_describe(struct stats_description *out, enum stats_face face, enum stats_path path, int fd,
                    const char *reason);

/* Gives a description that reason, with its text. */
void stats_describe_fallback(struct stats_description *description, enum fallback_reason why, bool is_peers);

/* Opens the slot, or changes its description. True if this call opened it. */
bool stats_slot_open(struct stats_slot *stats_slot, const struct stats_description *description);
/* Changes the path and reason, if the slot is open. */
void stats_slot_set_path(struct stats_slot *stats_slot, enum stats_path path, const char *reason);
/* As stats_slot_set_path, for a plain socket that is on TCP. */
void stats_slot_set_fallback(struct stats_slot *stats_slot, enum fallback_reason why, bool is_peers);
/* Frees the slot. No other thread may still use it. */
void stats_slot_close(struct stats_slot *stats_slot);

/* The process's totals: in the stats page if there is one, and until then in private memory. */
extern struct stats_totals *_Atomic stats_totals;
/* Makes the stats page, if there is none, so that `shunt stat` can read the totals. */
void stats_show_totals(void);
/* In a forked child, which counts from zero. */
void stats_forget_parent(void);

/* A visitor runs under a leaf lock. stats_watch_closing registers one, to be called on each entry as it closes. */
typedef void stats_visitor(const struct stats_entry *entry);
void stats_watch_closing(stats_visitor *visitor);
/* Calls the registered visitor on every open entry, and unregisters it. */
void stats_visit_open(void);

/* If the stats page's descriptor is `fd`, moves it to another number. */
void stats_move_descriptor(int fd);
/* Closes the stats page's descriptor, for a program that has run out of them. `shunt stat` then finds no page. */
void stats_give_back_descriptor(void);

static inline bool stats_slot_is_open(const struct stats_slot *stats_slot)
{
	/* Acquire, paired with the release in stats_slot_open: the entry is set. */
	return atomic_load_explicit(&stats_slot->epoch, memory_order_acquire) == process_epoch;
}

/* Not an atomic add, which would cost as much as a small send: of two threads that count at the same instant, one may
 * go uncounted. */
static inline void stats_add(_Atomic uint64_t *counter, uint64_t amount)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
	                      memory_order_relaxed);
}

static inline struct stats_flow *stats_slot_flow(const struct stats_slot *stats_slot, enum flow flow)
{
	return flow == FLOW_SENT ? &stats_slot->entry->sent : &stats_slot->entry->received;
}

static inline void stats_slot_count_open(const struct stats_slot *stats_slot, enum flow flow, size_t bytes)
{
	struct stats_flow *counters = stats_slot_flow(stats_slot, flow);
	stats_add(&counters->bytes, bytes);
	stats_add(&counters->messages, 1);
}

/* Counts one message. False if the slot is not open. */
static inline bool stats_slot_count(const struct stats_slot *stats_slot, enum flow flow, size_t bytes)
{
	if (unlikely(!stats_slot_is_open(stats_slot)))
		return false;
	stats_slot_count_open(stats_slot, flow, bytes);
	return true;
}

static inline void stats_slot_count_sleep(const struct stats_slot *stats_slot, enum flow flow)
{
	if (stats_slot_is_open(stats_slot))
		stats_add(&stats_slot_flow(stats_slot, flow)->sleeps, 1);
}

static inline void stats_slot_set_way(const struct stats_slot *stats_slot, enum stats_way way)
{
	if (likely(stats_slot_is_open(stats_slot)))
		atomic_store_explicit(&stats_slot->entry->sent.way, (uint8_t)way, memory_order_relaxed);
}
