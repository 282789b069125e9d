/* Blocking TCP on loopback, for the small clients and servers here. Any failure ends the program. */
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { REQUEST_SIZE = 64, MOST_CONNECTIONS = 128 };

static inline void require(bool is_right, const char *complaint)
{
	if (is_right)
		return;
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, complaint);
	exit(EXIT_FAILURE);
}

/* Returns the result of a call that succeeded, and ends the program after one that failed. */
static inline long checked(long result, const char *call)
{
	if (result >= 0)
		return result;
	fprintf(stderr, "%s: %s: %s\n", program_invocation_short_name, call, strerror(errno));
	exit(EXIT_FAILURE);
}

static inline double number_from(const char *word, double least, double most)
{
	char *end;
	double number = strtod(word, &end);
	require(end != word && !*end && number >= least && number <= most, "an argument is not a number in its range");
	return number;
}

static inline double seconds_on(clockid_t clock)
{
	struct timespec time;
	checked(clock_gettime(clock, &time), "clock_gettime");
	return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static inline double now(void)
{
	return seconds_on(CLOCK_MONOTONIC);
}

static inline struct timespec timespec_of(double seconds)
{
	time_t whole = (time_t)seconds;
	return (struct timespec){ whole, (long)((seconds - (double)whole) * 1e9) };
}

static inline void sleep_until(double due)
{
	struct timespec time = timespec_of(due);
	if (now() < due)
		require(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == 0, "a sleep was cut short");
}

/* False if the peer has gone. */
static inline bool send_all(int fd, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t sent = send(fd, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
		if (sent < 0 && (errno == EPIPE || errno == ECONNRESET))
			return false;
		done += (size_t)checked(sent, "send");
	}
	return true;
}

static inline void send_request(int fd, const void *bytes, size_t size)
{
	require(send_all(fd, bytes, size), "the server has gone");
}

static inline void receive_all(int fd, void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		long got = checked(recv(fd, (char *)bytes + done, size - done, 0), "recv");
		require(got > 0, "the stream ended early");
		done += (size_t)got;
	}
}

static inline struct sockaddr_in loopback_address(const char *port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
		                     .sin_port = htons((in_port_t)number_from(port, 1, 65535)),
		                     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

static inline void turn_on(int fd, int level, int option)
{
	checked(setsockopt(fd, level, option, &(int){ 1 }, sizeof(int)), "setsockopt");
}

static inline int listen_on(const char *port)
{
	struct sockaddr_in address = loopback_address(port);
	int fd = (int)checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
	turn_on(fd, SOL_SOCKET, SO_REUSEADDR);
	checked(bind(fd, (struct sockaddr *)&address, sizeof(address)), "bind");
	checked(listen(fd, MOST_CONNECTIONS), "listen");
	return fd;
}

static inline int accept_from(int listener)
{
	int fd = (int)checked(accept(listener, NULL, NULL), "accept");
	turn_on(fd, IPPROTO_TCP, TCP_NODELAY);
	return fd;
}

/* The process that serves a connection first sends its id, by which the client can read its CPU clock. */
static inline void send_pid(int fd)
{
	pid_t pid = getpid();
	require(send_all(fd, &pid, sizeof(pid)), "the client has gone");
}

struct pool {
	int count;
	int fds[MOST_CONNECTIONS]; /* not close-on-exec */
	pid_t servers[MOST_CONNECTIONS];
};

static inline struct pool connect_pool(const char *port, int count)
{
	struct sockaddr_in address = loopback_address(port);
	struct pool pool = { .count = count };
	for (int i = 0; i < count; i++) {
		int fd = pool.fds[i] = (int)checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
		checked(connect(fd, (struct sockaddr *)&address, sizeof(address)), "connect");
		turn_on(fd, IPPROTO_TCP, TCP_NODELAY);
		receive_all(fd, &pool.servers[i], sizeof(pid_t));
	}
	return pool;
}
