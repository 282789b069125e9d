/* Making and configuring the sockets under test. Every connection made here is checked to be on the path under test. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

struct address {
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	};
	socklen_t length;
};

struct pair {
	int client, server;
};

struct address parse_address(const char *host, int port);
int port_of(struct address address);
struct address local_address(int fd);
struct address peer_address(int fd);
void expect_same_address(struct address actual, struct address expected);
bool has_ipv6_loopback(void);
void skip_without_ipv6_loopback(void);

/* Returns a stream socket of the test host's address family. */
int new_socket(void);
/* Binds to a free port of the host, and gives the address. */
struct address bind_to(int fd, const char *host);
/* Listens on a free port of the test host, and gives fd. */
int start_listening(int fd);
int new_listener(void);
/* Returns connect's result. */
int try_connect(int fd, struct address to);
int connect_to(struct address to);
/* Returns a non-blocking socket whose connect has begun. */
int start_connecting(struct address to);
/* Waits for a non-blocking connect, and gives SO_ERROR. */
int finish_connecting(int fd);
int accept_from(int listener);
/* Connects client to the listener, accepts, and warms the connection up. */
struct pair join(int client, int listener);
struct pair open_pair(void);
/* As open_pair, but not warmed up (upgraded.h): no byte has passed. */
struct pair open_cold_pair(void);
/* As open_pair, with both buffers of both ends set to this size. */
struct pair open_sized_pair(int buffer_size);
/* As open_pair, with buffers that BEYOND_BUFFERS bytes are sure to fill. */
struct pair open_tight_pair(void);
void close_pair(struct pair pair);

/* Plain kernel sockets on the test host, whatever the path: peers that are not shunt. */
int plain_listener(struct address *address);
int plain_client(struct address to);

void set_option(int fd, int level, int name, int value);
int get_option(int fd, int level, int name);
void set_timeout(int fd, int name, int ms);
void set_zero_linger(int fd);
void set_nonblocking(int fd, bool nonblocking);
/* Returns the value of a SOL_SHUNT option, valid until this thread's next call of this function. */
const char *shunt_text(int fd, int name);
void expect_on_path(int fd);
