/* The words that the two ends of a plain socket's ring share. Only plain_ring.c and its tests include this.
 * setup/discovery.c holds the layout's version. */
#pragma once

#include "paths/shm/plain_ring.h"

/* The cursor holds the flags of enum ring_state, and above them two fields:
 *
 *                     before RING_OPEN                      from RING_OPEN on
 *   15 bits           threads that are reading TCP          bytes already read of the next record
 *   44 bits           TCP bytes that have been read         that record's position, in units of RING_ALIGN */
enum { CURSOR_FLAGS = 0x1f, CURSOR_LOW_SHIFT = 5, CURSOR_LOW_MASK = 0x7fff, CURSOR_HIGH_SHIFT = 20 };
#define POSITION_MASK (UINT64_MAX >> CURSOR_HIGH_SHIFT << 6 | 63) /* positions wrap here */

/* The header after the last record of a closed ring. No record has a length of 0. */
#define HEADER_SEAL (UINT64_C(0x5ea1) << 32)

/* The flags by which the writer describes its own end. */
enum {
	WRITER_HAS_MAPPED = 1 << 0,
	WRITER_HAS_ZERO_LINGER = 1 << 1,
	WRITER_WAITS_FOR_ROOM = 1 << 2,
	WRITER_REFILLS = 1 << 3,
	WRITER_REASON_SHIFT = 8, /* a byte that says why it left */
};

struct plain_ring_control {
	_Alignas(FALSE_SHARING_RANGE) _Atomic uint64_t cursor;
	_Atomic uint64_t room_at; /* the reader's position at which a writer is worth waking */
	_Atomic uint32_t room_wakeup;
	/* The writer reads this line for every record. It changes only around a sleep. */
	_Alignas(FALSE_SHARING_RANGE) _Atomic uint32_t reader_death_mark; /* see base/death_mark.h */
	_Atomic uint32_t data_wakeup;
	_Atomic uint32_t writer_flags;
	_Atomic uint64_t tcp_bytes_before; /* how many bytes of the stream came before the ring's first */
};
