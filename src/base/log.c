#include "base/log.h"

#include <arpa/inet.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/sys.h"

enum { LINE_MAX_BYTES = 640 };

/* The file is opened for each line, so that the log holds no descriptor and follows a rotation. */
static void write_line(const char *file, const char *text)
{
	char line[LINE_MAX_BYTES + 32];
	int length = snprintf(line, sizeof line, "shunt[%d]: %s\n", sys(SYS_getpid), text);
	for (int i = 0; i < length - 1; i++)
		if ((unsigned char)line[i] < ' ' || line[i] == 0x7f)
			line[i] = '?';
	int fd = *file ? sys(SYS_openat, AT_FDCWD, file, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644) : -1;
	sys(SYS_write, fd < 0 ? STDERR_FILENO : fd, line, length);
	sys_close(fd);
}

void log_line(enum log_level level, const char *format, ...)
{
	if (!log_wanted(level))
		return;
	char text[LINE_MAX_BYTES];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	write_line(settings()->log_file, text);
}

void log_report(const char *format, ...)
{
	char text[LINE_MAX_BYTES];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	write_line("", text);
}

void log_once_to_stderr(const char *text)
{
	static atomic_flag told = ATOMIC_FLAG_INIT;
	if (!atomic_flag_test_and_set(&told))
		write_line("", text);
}

int log_check_settings(void)
{
	if (!settings()->problem[0])
		return 0;
	log_once_to_stderr(settings()->problem);
	return -EINVAL;
}

const char *address_text(const struct sockaddr *address, char out[ADDRESS_TEXT_MAX])
{
	char host[INET6_ADDRSTRLEN];
	if (address->sa_family == AF_INET) {
		const struct sockaddr_in *v4 = (const struct sockaddr_in *)(const void *)address;
		inet_ntop(AF_INET, &v4->sin_addr, host, sizeof host);
		snprintf(out, ADDRESS_TEXT_MAX, "%s:%u", host, ntohs(v4->sin_port));
	} else if (address->sa_family == AF_INET6) {
		const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)(const void *)address;
		inet_ntop(AF_INET6, &v6->sin6_addr, host, sizeof host);
		snprintf(out, ADDRESS_TEXT_MAX, "[%s]:%u", host, ntohs(v6->sin6_port));
	} else {
		snprintf(out, ADDRESS_TEXT_MAX, "a peer");
	}
	return out;
}

const char *peer_text(int fd, char out[ADDRESS_TEXT_MAX])
{
	struct sockaddr_storage address = { 0 };
	socklen_t size = sizeof address;
	sys(SYS_getpeername, fd, &address, &size);
	return address_text((struct sockaddr *)&address, out);
}

const char *error_text(int error)
{
	static _Thread_local char unknown[32];
	return strerror_r(-error, unknown, sizeof unknown);
}
