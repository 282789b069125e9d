/* Endpoints, connections and their events. Every connection made here is checked to be on the path under test. */
#pragma once

#include <shunt.h>

/* The call must give this: 0 or a negative errno. */
#define assert_gives(call, status) check_gives((call), (status), #call, __FILE__, __LINE__)
void check_gives(long result, long status, const char *call, const char *file, int line);

enum { URI_MAX = 128, ORDERED = 0, WAITING_MAX = 4 << 20, OVERFILL = WAITING_MAX / 2 / SHUNT_MESSAGE_MAX };

struct end {
	shunt_endpoint *endpoint;
	shunt_connection *connection;
};

struct ends {
	struct end client, server;
};

/* A context that stands for a number. */
void *tag(size_t number);
/* Formats a URI, which is valid until this thread's next call. */
const char *uri_of(const char *host, int port);
/* Opens an endpoint on a free port of the test host. */
shunt_endpoint *open_endpoint(void);
struct end start_connect(shunt_endpoint *from, const char *uri, unsigned flags);
void expect_connected(struct end end);
struct end accept_next(shunt_endpoint *endpoint);
struct ends join_endpoints(shunt_endpoint *client, shunt_endpoint *server, unsigned flags);
/* Two new endpoints of this process, and a connection between them. */
struct ends open_ends(unsigned flags);
/* Sets an option of the end's connection, or of its endpoint if it has no connection. */
void set_end_option(struct end end, enum shunt_option option, uint64_t value);
void set_endpoint_option(shunt_endpoint *endpoint, enum shunt_option option, uint64_t value);

/* Waits for the next event. Release it. */
struct shunt_event *hold_any_event(shunt_endpoint *endpoint);
/* Like hold_any_event, and the event must be of this type. */
struct shunt_event *hold_event(shunt_endpoint *endpoint, enum shunt_event_type type);
/* Like hold_event, but releases the event and returns a copy without the data. */
struct shunt_event take_event(shunt_endpoint *endpoint, enum shunt_event_type type);
/* The next event must be this end's, with this type and status. */
struct shunt_event expect_event(struct end end, enum shunt_event_type type, int status);
struct shunt_event expect_done(struct end end, size_t number, int status);
/* Checks that no event comes for a moment. */
void expect_no_event(shunt_endpoint *endpoint);

/* Message `number` is the pattern from that offset on, and has that tag. Gives what shunt_send gives. */
int send_numbered(struct end end, size_t number, size_t size, unsigned flags);
void expect_numbered(struct end end, size_t number, size_t size);
/* Sends OVERFILL of the largest messages, numbered from 0: more than a peer has room for, and less than may wait. */
void overfill(struct end end, unsigned flags);
/* Expects `count` messages numbered from 0, in order. */
void expect_all_numbered(struct end end, size_t count, size_t size);
/* Sends messages numbered from 0 until one is refused with -EAGAIN, and gives their count. */
size_t send_until_refused(struct end end, size_t size, unsigned flags);
/* Checks that messages pass in both directions, and that nothing was waiting ahead of them. */
void expect_talking(struct ends ends);
