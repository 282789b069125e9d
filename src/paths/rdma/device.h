/* This process's own opening of a device. librdmacm keeps one too, but a forked child inherits that one, and the
 * program may be reading its events. */
#pragma once

#include "base/service.h"
#include "paths/rdma/library.h"
#include "paths/rdma/rdma.h"

struct device {
	struct ibv_context *context;
	struct ibv_pd *domain;
	struct ibv_device_attr limits;
	bool is_iwarp;
	atomic_uint references;
	uint32_t epoch;
	struct service_watch watch;
	struct list in_process;
};

/* The device that an id is bound to, if settings allow it and its port is up. */
int device_hold(const struct rdma_cm_id *id, struct device **out, struct ibv_port_attr *port);
void device_release(struct device *device);
/* For one that is being removed: it is closed once the last holder has let go. On the service thread. */
void device_retire(struct device *device);

/* Zeroed pages that a forked child does not get. */
void *device_memory(size_t size);
/* The error of a call that has just failed to pin memory. */
int device_pin_error(void);

/* A completion queue, with the channel on which it announces the next completion once armed. */
struct completions {
	struct ibv_comp_channel *channel;
	struct ibv_cq *queue;
	bool is_armed; /* until its event has been taken: some devices ignore an arming before that */

	bool blocks;
};

int completions_open(struct completions *completions, struct device *device, uint32_t size);
void completions_close(struct completions *completions);
/* Whether taking an event waits for one. */
void completions_set_blocking(struct completions *completions, bool blocks);
/* Takes the event of the last arming, if that has come. Returns whether it had. Only the channel can tell: a
 * device may spend an arming on a completion that was polled before it. */
bool completions_take_event(struct completions *completions);
/* Poll the queue afterwards. */
int completions_arm(struct completions *completions);

static inline int completions_poll(struct completions *completions, struct ibv_wc *out, int room)
{
	return ibv_poll_cq(completions->queue, room, out);
}
