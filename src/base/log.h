/* Log lines, written only if SHUNT_LOG asks for them, and text for addresses and errors. Used by every layer. */
#pragma once

#include <sys/socket.h>

#include "base/settings.h"

enum { ADDRESS_TEXT_MAX = 64 };

static inline bool log_wanted(enum log_level level)
{
	return level <= settings()->log_level;
}

/* Writes one line if SHUNT_LOG asks for this level. Control characters are replaced. */
void log_line(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Writes one line of what SHUNT_REPORT asks for, on standard error. */
void log_report(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* -EINVAL if a setting is wrong. The first such call names it on standard error, since errno cannot. */
int log_check_settings(void);
/* Writes `text` on standard error whatever the log level, but only at the first call in a process. For a failure that a
 * setting caused and that errno cannot name. */
void log_once_to_stderr(const char *text);

/* Formats an address, or the peer of a socket, as "192.0.2.1:80" or "[::1]:80". Returns `out`. */
const char *address_text(const struct sockaddr *address, char out[ADDRESS_TEXT_MAX]);
const char *peer_text(int fd, char out[ADDRESS_TEXT_MAX]);
/* As strerror, for a negative errno, and safe in any thread. */
const char *error_text(int error);
