#include "paths/tcp/lead.h"

void tcp_lead_fill(struct tcp_lead *lead, struct iov_cursor *from, size_t size)
{
	for (size_t i = 0; i < LEAD_FRAMES; i++) {
		store_frame_header(lead->frames[i], FRAME_BYTES, 1);
		iov_gather(from, lead->frames[i] + FRAME_HEADER, 1);
	}
	store_frame_header(lead->last_header, FRAME_BYTES, size);
}

size_t tcp_lead_count_sent(const struct tcp_lead *lead, size_t sent, struct tcp_outbox *outbox)
{
	size_t whole_frames = min_size(sent / sizeof *lead->frames, LEAD_FRAMES);
	size_t of_next = sent - whole_frames * sizeof *lead->frames;
	size_t of_header = min_size(of_next, FRAME_HEADER), of_payload = of_next - of_header;
	if (of_next > 0) {
		memcpy(outbox->header, whole_frames < LEAD_FRAMES ? lead->frames[whole_frames] : lead->last_header,
		       FRAME_HEADER);
		outbox->header_left = (uint32_t)(FRAME_HEADER - of_header);
		outbox->owed = (load_le32(outbox->header) & FRAME_LENGTH_MAX) - (uint32_t)of_payload;
	}
	return whole_frames + of_payload;
}
