/* The library's lifetime, from the first cci_init to the last cci_finalize. */
#include "faces/cci/devices/catalog.h"
#include "faces/cci/endpoint.h"

static struct {
	pthread_mutex_t lock;
	unsigned users;
	uint32_t flags;
	struct catalog catalog;
} library = { .lock = PTHREAD_MUTEX_INITIALIZER };

static int add_user(uint32_t flags)
{
	if (library.users && flags != library.flags)
		return CCI_ERR_NOT_IMPLEMENTED;
	int status = library.users ? CCI_SUCCESS : catalog_load(&library.catalog);
	if (status == CCI_SUCCESS) {
		library.flags = flags;
		library.users++;
	}
	return status;
}

int cci_init(uint32_t abi_ver, uint32_t flags, uint32_t *caps)
{
	if (abi_ver != CCI_ABI_VERSION || !caps)
		return CCI_EINVAL;
	pthread_mutex_lock(&library.lock);
	int status = add_user(flags);
	pthread_mutex_unlock(&library.lock);
	return status;
}

int cci_finalize(void)
{
	pthread_mutex_lock(&library.lock);
	bool initialized = library.users > 0;
	if (initialized && --library.users == 0) {
		endpoints_destroy_all();
		catalog_free(&library.catalog);
	}
	pthread_mutex_unlock(&library.lock);
	return initialized ? CCI_SUCCESS : CCI_ERROR;
}

int cci_get_devices(cci_device_t *const **devices)
{
	if (!devices)
		return CCI_EINVAL;
	pthread_mutex_lock(&library.lock);
	bool initialized = library.users > 0;
	if (initialized)
		*devices = library.catalog.devices;
	pthread_mutex_unlock(&library.lock);
	return initialized ? CCI_SUCCESS : CCI_ENODEV;
}
