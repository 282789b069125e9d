/* A stand-in for libibverbs and librdmacm in one library, with the functions that shunt loads. It passes their work to
 * the mock device. */
#pragma once

#include "mock_device/protocol.h"

#include <errno.h>

/* commands.c */

/* Sends a command, with `fd` unless that is -1. Returns the reply, and sets errno if that is an error. */
struct reply ask(const struct command *command, int fd);
int destroy_object(uint32_t handle);
/* Makes a pipe that the device writes events to. Returns its handle, or -1. */
int open_channel(int *fd);
void close_descriptor(int fd);

/* verbs.c */

/* librdmacm's own context, which ids point to. */
struct ibv_context *shared_context(void);
bool speaks_iwarp(void);
