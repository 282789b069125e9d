/* RDMA devices and completion queues, for the reliable connections (rc_*.c) and the datagram ports (ud.c).
 *
 * Each process opens a device for itself. librdmacm has a context of its own, but a forked child inherits that one, and
 * the program may be reading its events. */
#pragma once

#include "base/service.h"
#include "paths/rdma/library.h"
#include "paths/rdma/rdma.h"

enum { DEVICE_QUEUE_MIN = 32 }; /* a queue is not shrunk to less than this */

struct device {
	struct ibv_context *context;
	struct ibv_pd *domain; /* for datagram ports, which expose no memory; each link has its own */
	struct ibv_device_attr limits;
	bool is_iwarp;
	atomic_uint references;
	uint32_t epoch;
	struct service_watch watch;
	struct list in_process;
};

/* Takes a reference to the device that `id` is bound to, and queries its port. Returns 0, -EHOSTUNREACH if the settings
 * exclude the device, -ENETDOWN if the port is not active, or another negative errno. If *out was set, the caller
 * releases it even after an error. */
int device_hold(const struct rdma_cm_id *id, struct device **out, struct ibv_port_attr *port);
void device_release(struct device *device);
/* Drops a device that is being removed from the process's list, so that its last release closes it. Call it on the
 * service thread. */
void device_retire(struct device *device);

/* Maps zeroed pages that a forked child does not inherit. Returns NULL on failure. */
void *device_memory(size_t size);
/* The negative errno for a call that has just failed to pin memory: -EDQUOT if the locked-memory limit is the likely
 * cause. */
int device_pin_error(void);

/* Whether registering this memory would also take its neighbours, on its first or last page, from a forked child. */
bool device_pin_harms_children(const void *base, size_t size);

/* Creates a queue pair as near to wanted->cap as the device allows, and lowers wanted->cap to what may be used. Takes
 * at least `least_inline` bytes inline. Returns NULL and sets errno on failure. */
struct ibv_qp *device_create_queue_pair(struct ibv_pd *domain, struct ibv_qp_init_attr *wanted, uint32_t least_inline);

/* A completion queue, with the channel on which it announces the next completion once armed. */
struct completions {
	struct ibv_comp_channel *channel;
	struct ibv_cq *queue;
	/* Set until the event has been taken: some devices ignore a new arming before that. */
	bool is_armed;

	bool blocks;
};

int completions_open(struct completions *completions, struct device *device, uint32_t size);
void completions_close(struct completions *completions);
/* Sets whether reading the channel blocks until there is an event. */
void completions_set_blocking(struct completions *completions, bool blocks);
/* Takes the event of the last arming without blocking, and returns whether there was one. Only the channel can tell: a
 * device may raise the event for a completion that was polled before the arming. */
bool completions_take_event(struct completions *completions);
/* Asks for an event at the next completion. Poll the queue afterwards, for completions that came before. */
int completions_arm(struct completions *completions);

static inline int completions_poll(struct completions *completions, struct ibv_wc *out, int room)
{
	return ibv_poll_cq(completions->queue, room, out);
}
