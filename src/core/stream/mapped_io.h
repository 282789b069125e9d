/* Mapped I/O: one end of a stream exposes memory at an offset, and the other writes there.
 *
 * A mapping is announced, with the link's grant, just ahead of the next thing that its owner sends. A write uses the
 * grant where it can, and else travels in records that the owner's service thread applies. Either way it is in place
 * before any byte that was sent after it can be read. */
#pragma once

#include "core/stream/sock.h"

/* For a link with records. `own_slots` is the peer's RDMA_IOMAPSIZE, and `peer_slots` is ours. */
int mapped_io_open(struct sock *sock, size_t own_slots, size_t peer_slots);
/* Under the control lock, as the socket is destroyed. */
void mapped_io_close(struct sock *sock);
bool mapped_io_take_record(void *sock, const void *record, size_t size);

/* Before anything is sent: 0, or -EAGAIN if the link has no room. */
int mapped_io_announce(struct sock *sock);
/* As a link's write, but 0 for an offset that is not mapped. */
ssize_t mapped_io_write(struct sock *sock, struct iov_cursor *from, uint64_t offset);
/* Waits while the link holds something that would be lost with this process, for as long as the peer takes some. */
void mapped_io_drain(struct sock *sock);
