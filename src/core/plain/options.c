#include "core/plain/options.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/bytes.h"
#include "base/sys.h"

/* What an option acts on. A read that the library serves from a closed ring can still honour all but ON_READS. */
enum stage { ON_READS, ON_STREAM, ON_SET_UP };

/* Values from `lowest` to `highest` are harmless. ALWAYS is for an option whose value is not a number. */
#define UNLESS(lowest, highest) lowest, highest
#define ALWAYS 1, 0
#define UNLESS_OFF 0, 0

static const struct option {
	int level, name, lowest, highest;
	enum stage stage;
	const char *text;
} options[] = {
	{ SOL_SOCKET, SO_RCVLOWAT, UNLESS(0, 1), ON_STREAM, "SO_RCVLOWAT" },
	{ SOL_SOCKET, SO_PEEK_OFF, UNLESS(INT_MIN, -1), ON_READS, "SO_PEEK_OFF" },
	{ SOL_SOCKET, SO_MAX_PACING_RATE, UNLESS(-1, -1), ON_STREAM, "SO_MAX_PACING_RATE" },
	{ SOL_SOCKET, SO_ZEROCOPY, UNLESS_OFF, ON_STREAM, "SO_ZEROCOPY" },
	{ SOL_SOCKET, SO_TIMESTAMP, UNLESS_OFF, ON_READS, "SO_TIMESTAMP" },
	{ SOL_SOCKET, SO_TIMESTAMP_NEW, UNLESS_OFF, ON_READS, "SO_TIMESTAMP" },
	{ SOL_SOCKET, SO_TIMESTAMPNS, UNLESS_OFF, ON_READS, "SO_TIMESTAMPNS" },
	{ SOL_SOCKET, SO_TIMESTAMPNS_NEW, UNLESS_OFF, ON_READS, "SO_TIMESTAMPNS" },
	{ SOL_SOCKET, SO_TIMESTAMPING, UNLESS_OFF, ON_READS, "SO_TIMESTAMPING" },
	{ SOL_SOCKET, SO_TIMESTAMPING_NEW, UNLESS_OFF, ON_READS, "SO_TIMESTAMPING" },
	{ SOL_SOCKET, SO_ATTACH_FILTER, ALWAYS, ON_READS, "a socket filter" },
	{ SOL_SOCKET, SO_ATTACH_BPF, ALWAYS, ON_READS, "a socket filter" },
	{ IPPROTO_TCP, TCP_ULP, ALWAYS, ON_READS, "kernel TLS" },
	{ IPPROTO_TCP, TCP_INQ, UNLESS_OFF, ON_READS, "TCP_INQ" },
	{ IPPROTO_TCP, TCP_REPAIR, UNLESS_OFF, ON_READS, "TCP_REPAIR" },
	{ IPPROTO_TCP, TCP_TX_DELAY, UNLESS_OFF, ON_STREAM, "TCP_TX_DELAY" },
	{ SOL_SOCKET, SO_BINDTODEVICE, ALWAYS, ON_SET_UP, "SO_BINDTODEVICE" },
	{ SOL_SOCKET, SO_BINDTOIFINDEX, UNLESS_OFF, ON_SET_UP, "SO_BINDTOIFINDEX" },
	{ IPPROTO_TCP, TCP_MD5SIG, ALWAYS, ON_SET_UP, "TCP_MD5SIG" },
	{ IPPROTO_TCP, TCP_MD5SIG_EXT, ALWAYS, ON_SET_UP, "TCP_MD5SIG" },
	{ IPPROTO_TCP, TCP_FASTOPEN_CONNECT, UNLESS_OFF, ON_SET_UP, "TCP_FASTOPEN_CONNECT" },
};

static bool is_harmless(const struct option *option, int value)
{
	return value >= option->lowest && value <= option->highest;
}

const char *option_needing_kernel(int level, int name, const void *value, socklen_t size, bool for_rdma)
{
	for (const struct option *option = options; option < options + COUNT_OF(options); option++) {
		int number = INT_MAX;
		if (option->name != name || option->level != level || (option->stage == ON_SET_UP && !for_rdma))
			continue;
		if (value && size >= sizeof number)
			memcpy(&number, value, sizeof number);
		return is_harmless(option, number) ? NULL : option->text;
	}
	return NULL;
}

bool option_changes_reads(int level, int name)
{
	for (const struct option *option = options; option < options + COUNT_OF(options); option++)
		if (option->name == name && option->level == level)
			return option->stage == ON_READS;
	return false;
}

/* An option whose value is not a number reads as empty while it is not set. */
static bool is_in_force(int fd, const struct option *option)
{
	int value = 0;
	bool is_number = option->lowest <= option->highest;
	socklen_t size = option->name == SO_ATTACH_FILTER && !is_number ? 0 : sizeof value; /* 0 asks for its length */
	return sys(SYS_getsockopt, fd, option->level, option->name, &value, &size) == 0 &&
	       (is_number ? !is_harmless(option, value) : size > 0);
}

bool socket_has_option_needing_kernel(int fd)
{
	for (const struct option *option = options; option < options + COUNT_OF(options); option++)
		if (option->stage != ON_SET_UP && is_in_force(fd, option))
			return true;
	return false;
}
