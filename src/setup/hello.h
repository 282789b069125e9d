/* The hello: the messages, all of one layout, by which a dialer and an acceptor choose a path over their TCP socket.
 *
 *   dialer    ASK      its terms and obstacles, and random names and a secret
 *   listener  OFFER    its terms and obstacles. It now listens for the best path: on Unix sockets of those names for
 *                      shm, or at the RDMA port that it gives. Final if that path is tcp
 *   dialer    TRIED    it has sent the secret there, with the memory or in its request, or says why not
 *   listener  VERDICT  it has checked that, or says why not. If RDMA is then the best, this is also its offer
 */
#pragma once

#include "setup/choice.h"

enum { HELLO_VERSION = 1, HELLO_TOKEN = 16 };
enum hello_step { HELLO_ASK = 1, HELLO_OFFER, HELLO_TRIED, HELLO_VERDICT };
enum service { SERVICE_STREAM = 1, SERVICE_ENDPOINT, SERVICE_DATAGRAM };

/* What one end asks of a connection. */
struct terms {
	enum service service;
	unsigned paths;
	uint32_t send_buffer, receive_buffer;
	uint16_t map_slots; /* how many of the peer's mappings a stream can hold */
	/* The remaining fields are not sent to the peer. */
	uint32_t send_queue, receive_queue, inline_size;
	const void *route; /* as in struct rc_terms */
	size_t route_size;
};

/* Where the dialer finds the listener's Unix socket, and how it proves that it is the dialer. A name can be seen by
 * whoever could connect to it, so the abstract socket and the file each have their own. */
struct invitation {
	uint8_t abstract_name[HELLO_TOKEN], file_name[HELLO_TOKEN], secret[HELLO_TOKEN];
};

/* As on the wire; numbers are little-endian. Every version begins with `magic` and `version`. */
struct hello {
	char magic[6];
	uint16_t version;
	uint8_t step, service;
	struct choice choice;
	uint8_t zero;
	uint16_t map_slots;
	uint32_t send_buffer, receive_buffer;
	uint64_t host; /* equal within one boot of one kernel; 0 if unknown */
	struct invitation invitation;
	uint8_t rdma_address[16]; /* IPv6 or mapped; zeros for the one dialed */
	uint16_t rdma_port;       /* in network order */
	uint8_t spare[30];        /* zeros, and ignored */
};
_Static_assert(sizeof(struct hello) == 128, "the layout is the wire format");

struct hello_inbox {
	struct hello hello;
	size_t filled;
};

struct hello hello_make(enum hello_step step, const struct terms *terms, const struct choice *choice);
struct terms hello_terms(const struct hello *hello);
bool hello_is_from_another_host(const struct hello *hello);

/* Checks the first `filled` bytes: 0 if whole and right, -EAGAIN if right so far, else an error and its reason. */
int hello_check(const struct hello *hello, size_t filled, enum hello_step step, enum service service,
                char reason[REASON_MAX]);
/* Receives no further than the end of the hello, and returns as hello_check does. After 0 the inbox is ready for the
 * next hello. */
int hello_receive(int fd, struct hello_inbox *inbox, enum hello_step step, enum service service,
                  char reason[REASON_MAX]);
/* Sends a hello, with send(2)'s `flags`. Returns 0, or an error and its reason. */
int hello_send(int fd, const struct hello *hello, int flags, char reason[REASON_MAX]);

/* Writes a reason and returns `error`. */
int explain(char reason[REASON_MAX], int error, const char *format, ...) __attribute__((format(printf, 3, 4)));
