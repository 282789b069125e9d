/* Sending bytes and checking what arrives. The pattern is an endless stream in which a lost, repeated or misplaced
 * byte shows. */
#pragma once

#include "support/sockets.h"

#include <stddef.h>
#include <stdint.h>

enum { KIB = 1024, MIB = 1024 * KIB, BEYOND_BUFFERS = 4 * MIB, PING_SIZE = 64 };

/* Points to BEYOND_BUFFERS bytes of the pattern, from this offset on. */
const uint8_t *pattern_at(size_t offset);
void check_pattern(const void *bytes, size_t offset, size_t length);
void send_pattern(int fd, size_t offset, size_t length);
void expect_pattern(int fd, size_t offset, size_t length);
/* Reads and checks the pattern until the stream stops. Returns the byte count after end-of-file, else -1 with errno. */
long count_until_clean_end(int fd);
/* Sends the pattern until no more is taken, and gives the count. */
size_t fill(int fd);

void send_text(int fd, const char *text);
void expect_text(int fd, const char *text);
/* Waits until this much can be read at once, and reads none of it. */
void await_bytes(int fd, size_t length);
void expect_nothing_to_read(int fd);
/* Checks that bytes pass in both directions. */
void expect_working(struct pair pair);
void expect_end(int fd);
/* A killed peer may show as either end-of-file or a reset. Over RDMA it is always a reset. */
void expect_end_or_reset(int fd);
/* Checks that sends fail, at once or as soon as this end learns that the peer has gone. */
void expect_sends_refused(int fd);

/* These three return the socket call's result, and can be run as a task. */
long receive_byte(int fd);
long send_beyond_buffers(int fd);
long accept_one(int listener);
/* Sends back what arrives until end-of-file, and gives the count. */
long echo(int fd);
/* Sends `rounds` messages, and waits for the echo of each. */
void ping(int fd, int rounds);
