/* Mapped I/O (riomap and riowrite) for links that have records: one end of a stream exposes memory at an offset, and
 * the other end writes there. The rest of the stream core calls this.
 *
 * A mapping is announced, with the link's grant, just ahead of the next thing that its owner sends. A write uses the
 * grant where it can, and otherwise travels in records that the owner's service thread applies. In both cases the
 * written bytes are in place before any stream byte that was sent after them can be read. */
#pragma once

#include "core/stream/sock.h"

/* Allocates the socket's mapping tables. `own_slots`, how many mappings this end may expose, is the peer's
 * RDMA_IOMAPSIZE; `peer_slots` is this end's RDMA_IOMAPSIZE. Returns 0 or -ENOMEM. */
int mapped_io_open(struct sock *sock, size_t own_slots, size_t peer_slots);
/* Withdraws the mappings and frees the tables. Called under the control lock, as the socket is destroyed. */
void mapped_io_close(struct sock *sock);
/* The link's on_record callback: applies an announcement or a write from the peer. Returns false if it is invalid. */
bool mapped_io_take_record(void *sock, const void *record, size_t size);

/* Announces new mappings to the peer. Call it before sending anything. Returns 0, -EAGAIN if the link has no room, or
 * the link's error. */
int mapped_io_announce(struct sock *sock);
/* Writes to the peer's mapping at `offset`. Returns what a link's write would, or 0 if nothing is mapped there. */
ssize_t mapped_io_write(struct sock *sock, struct iov_cursor *from, uint64_t offset);
/* Waits while the link buffers records that would be lost if this process ended, for as long as the peer keeps taking
 * them. */
void mapped_io_drain(struct sock *sock);
