#include "base/identity.h"

#include <stdlib.h>

#include "base/small_file.h"

enum { BOOT_ID_SIZE = 36, USUAL_OVERFLOW_UID = 65534 };

/* A hash (FNV-1a) of the boot id. */
uint64_t host_id(void)
{
	static _Atomic uint64_t known;
	char text[BOOT_ID_SIZE + 1];
	if (known || small_file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", text, sizeof text) != BOOT_ID_SIZE)
		return known;
	uint64_t hash = UINT64_C(0xcbf29ce484222325);
	for (size_t i = 0; i < BOOT_ID_SIZE; i++)
		hash = (hash ^ (unsigned char)text[i]) * UINT64_C(0x100000001b3);
	known = hash;
	return hash;
}

/* The last number on the first line, or `otherwise`. */
static unsigned long last_number_in(const char *path, unsigned long otherwise)
{
	char text[64];
	if (small_file_read(AT_FDCWD, path, text, sizeof text) <= 0)
		return otherwise;
	text[strcspn(text, "\n")] = '\0';
	const char *space = strrchr(text, ' ');
	return strtoul(space ? space : text, NULL, 10);
}

bool uid_names_one_user(uid_t uid)
{
	static _Atomic unsigned long overflow_plus_one;
	if (!overflow_plus_one)
		overflow_plus_one = last_number_in("/proc/sys/kernel/overflowuid", USUAL_OVERFLOW_UID) + 1;
	return uid != overflow_plus_one - 1 || last_number_in("/proc/self/uid_map", 0) == UINT32_MAX;
}
