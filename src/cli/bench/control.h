/* The control connection: a kernel TCP connection on which client and server agree what to measure. It carries nothing
 * during a measurement. A frame is "SHNB", a version byte, a type byte, a big-endian 16-bit length, and that many bytes
 * of payload. protocol.h gives the payloads and the order of the frames. */
#pragma once

#include "cli/bench/address.h"

enum { CONTROL_VERSION = 1, FRAME_PAYLOAD_MAX = 2048 };

enum frame_type {
	FRAME_FAILED, /* its number and its text payload are the same in every version */
	FRAME_HELLO,
	FRAME_HELLO_REPLY,
	FRAME_OPEN,
	FRAME_SETUP,
	FRAME_OPENED,
	FRAME_UNAVAILABLE,
	FRAME_RUN,
	FRAME_RAN,
	FRAME_CLOSE,
	FRAME_GOODBYE,
	FRAME_VERSION,
	FRAME_PLAIN_ECHO,
};

struct frame {
	enum frame_type type;
	size_t length;
	char payload[FRAME_PAYLOAD_MAX + 1]; /* followed by a NUL */
};

struct control {
	int fd;
	bool is_client;
	bool has_peer_open_result; /* OPENED or UNAVAILABLE has arrived for the test being opened */
	struct address local, remote;
};

/* Returns a listening descriptor or FAILED, and stores its address in *bound. A NULL host means every local address. */
int control_listen(const char *host, uint16_t port, struct address *bound);
int control_accept(struct control *control, int listener);
/* Connects to a listener, from the local address `source` unless that is NULL. */
int control_connect(struct control *control, const char *host, uint16_t port, const char *source);
void control_close(struct control *control);

int control_send(struct control *control, enum frame_type type, const void *payload, size_t length);
/* Receives one frame. For FRAME_FAILED or FRAME_UNAVAILABLE it returns FAILED or UNAVAILABLE, with the frame's text as
 * the problem. */
int control_receive(struct control *control, struct frame *frame, int timeout_ms);
/* As control_receive, and fails unless the frame is of `type`. */
int control_expect(struct control *control, enum frame_type type, struct frame *frame, int timeout_ms);

/* Sends the current problem to the other end as FRAME_FAILED. A failure to send is ignored. */
void control_send_problem(struct control *control);
/* Waits briefly for FRAME_FAILED, and if it comes replaces the current problem with its text. A broken test connection
 * is often only the symptom of a failure at the other end. */
void control_adopt_problem(struct control *control);
