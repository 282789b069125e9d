#include "setup/hello.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/identity.h"
#include "base/log.h"

static const char magic[6] = { '\x89', 's', 'h', 'u', 'n', 't' };

int explain(char reason[REASON_MAX], int error, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(reason, REASON_MAX, format, arguments);
	va_end(arguments);
	return error;
}

struct hello hello_make(enum hello_step step, const struct terms *terms, const struct choice *choice)
{
	struct hello hello = {
		.version = htole16(HELLO_VERSION),
		.step = (uint8_t)step,
		.service = (uint8_t)terms->service,
		.choice = *choice,
		.map_slots = htole16(terms->map_slots),
		.send_buffer = htole32(terms->send_buffer),
		.receive_buffer = htole32(terms->receive_buffer),
		.host = htole64(host_id()),
	};
	memcpy(hello.magic, magic, sizeof magic);
	return hello;
}

struct terms hello_terms(const struct hello *hello)
{
	return (struct terms){
		.service = (enum service)hello->service,
		.map_slots = le16toh(hello->map_slots),
		.send_buffer = le32toh(hello->send_buffer),
		.receive_buffer = le32toh(hello->receive_buffer),
	};
}

bool hello_is_from_another_host(const struct hello *hello)
{
	return hello->host && host_id() && le64toh(hello->host) != host_id();
}

int hello_check(const struct hello *hello, size_t filled, enum hello_step step, enum service service,
                char reason[REASON_MAX])
{
	if (memcmp(hello->magic, magic, min_size(filled, sizeof magic)) != 0)
		return explain(reason, -EPROTO, "the peer is not shunt: its first bytes are not a hello");
	if (filled >= offsetof(struct hello, step) && le16toh(hello->version) != HELLO_VERSION)
		return explain(reason, -EPROTONOSUPPORT,
		               "the peer's hello has version %u, and this end speaks version %u",
		               le16toh(hello->version), HELLO_VERSION);
	if (filled < sizeof *hello)
		return -EAGAIN;
	if (hello->step != step)
		return explain(reason, -EPROTO, "the peer's hello is at step %u, where %u was due", hello->step, step);
	if (hello->service != service)
		return explain(reason, -EPROTOTYPE, "the peer uses another of shunt's interfaces on this port");
	return 0;
}

int hello_receive(int fd, struct hello_inbox *inbox, enum hello_step step, enum service service,
                  char reason[REASON_MAX])
{
	ssize_t got = sys_recv(fd, (char *)&inbox->hello + inbox->filled, sizeof inbox->hello - inbox->filled, 0);
	if (got == -EAGAIN)
		return -EAGAIN;
	if (got == 0)
		return explain(reason, -ECONNRESET, "the peer closed the connection during the hello");
	if (got < 0)
		return explain(reason, (int)got, "the hello failed: %s", error_text((int)got));
	inbox->filled += (size_t)got;
	int error = hello_check(&inbox->hello, inbox->filled, step, service, reason);
	if (!error)
		inbox->filled = 0;
	return error;
}

int hello_send(int fd, const struct hello *hello, int flags, char reason[REASON_MAX])
{
	/* Nothing else is in flight, and the smallest socket buffer holds many hellos. */
	ssize_t sent = sys_send(fd, hello, sizeof *hello, flags);
	if (sent == sizeof *hello)
		return 0;
	int error = sent >= 0 || sent == -EAGAIN ? -ENOBUFS : sent == -EPIPE ? -ECONNRESET : (int)sent;
	return explain(reason, error, "the hello could not be sent: %s", error_text(error));
}
