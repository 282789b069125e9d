/* The frames with which outbox.c begins a large write, so that the kernel's copy of it is aligned.
 *
 * The kernel copies a write to the start of a page of its own. After one 4-byte header, each byte of a page-aligned
 * buffer would move 4 places up within its page, and some AMD processors copy several times slower when that distance
 * is under 32. So a large write begins with frames of one byte each, which bring its headers to a whole cache line.
 * They are ordinary frames, and the receiver needs to know nothing of this. */
#pragma once

#include "paths/tcp/tcp_link.h"

enum { LEAD_FRAMES = CACHE_LINE / FRAME_HEADER - 1, LEAD_MIN = 16 * KIB };

struct tcp_lead {
	char frames[LEAD_FRAMES][FRAME_HEADER + 1];
	char last_header[FRAME_HEADER];
};

/* Takes LEAD_FRAMES bytes from the cursor, and announces `size` more. */
void tcp_lead_fill(struct tcp_lead *lead, struct iov_cursor *from, size_t size);
/* Given that the kernel took `sent` bytes of the lead and what follows it, returns how many of them were payload, and
 * records in the outbox what is owed of a frame that was cut short. */
size_t tcp_lead_count_sent(const struct tcp_lead *lead, size_t sent, struct tcp_outbox *outbox);
