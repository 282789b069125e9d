/* Preloaded into shunt bench, this makes the library look broken in the way that SHUNT_TEST_FAULT names. */
#include <dlfcn.h>
#include <shunt.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

/* The bench's own messages and marks are shorter, and are left alone. */
enum { DAMAGE_FROM_SIZE = 100 };

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

size_t riowrite(int socket, const void *data, size_t size, off_t offset, int flags);

static bool fault_is(const char *name, size_t size)
{
	const char *fault = getenv("SHUNT_TEST_FAULT");
	return size >= DAMAGE_FROM_SIZE && fault && strcmp(fault, name) == 0;
}

static struct shunt_access damage(struct shunt_access access)
{
	bool both_odd = access.local_offset & access.remote_offset & 1;
	if (fault_is("skip-first", access.size) || (both_odd && fault_is("skip-first-if-odd", access.size))) {
		access.local_offset++;
		access.remote_offset++;
		access.size--;
	} else if (fault_is("start-early", access.size)) {
		access.local_offset--;
		access.remote_offset--;
		access.size++;
	} else if (fault_is("run-over", access.size)) {
		access.size++;
	}
	return access;
}

int shunt_put(shunt_connection *connection, const struct shunt_access *access)
{
	struct shunt_access damaged = damage(*access);
	return REAL(shunt_put)(connection, &damaged);
}

int shunt_get(shunt_connection *connection, const struct shunt_access *access)
{
	struct shunt_access damaged = damage(*access);
	return REAL(shunt_get)(connection, &damaged);
}

int shunt_send(shunt_connection *connection, const void *data, size_t size, void *context, unsigned flags)
{
	static unsigned char copy[SHUNT_MESSAGE_MAX];
	if (fault_is("skip-first", size)) {
		memcpy(copy + 1, (const char *)data + 1, size - 1);
		data = copy;
	}
	return REAL(shunt_send)(connection, data, size, context, flags);
}

size_t riowrite(int socket, const void *data, size_t size, off_t offset, int flags)
{
	return offset == 0 && fault_is("skip-first", size) ? 1 : REAL(riowrite)(socket, data, size, offset, flags);
}
