#include "base/rsocket_defaults.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "base/small_file.h"

static void read_number(int folder, const char *name, uint32_t *out)
{
	char text[32];
	small_file_read(folder, name, text, sizeof text);
	const char *digits = text + strspn(text, " \t\r\n\xef\xbb\xbf");
	if (isdigit((unsigned char)*digits))
		*out = (uint32_t)min_size(strtoul(digits, NULL, 10), INT32_MAX);
}

void rsocket_defaults_read(struct rsocket_defaults *defaults)
{
	int folder = sys(SYS_openat, AT_FDCWD, "/etc/rdma/rsocket", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return;
	read_number(folder, "wmem_default", &defaults->send_buffer);
	read_number(folder, "mem_default", &defaults->receive_buffer);
	read_number(folder, "sqsize_default", &defaults->send_queue);
	read_number(folder, "rqsize_default", &defaults->receive_queue);
	read_number(folder, "inline_default", &defaults->inline_size);
	read_number(folder, "iomap_size", &defaults->map_slots);
	read_number(folder, "polling_time", &defaults->spin_us);
	sys_close(folder);
}
