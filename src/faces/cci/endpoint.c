/* Creating and destroying endpoints. */
#include "faces/cci/endpoint.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "faces/cci/connection.h"
#include "faces/cci/status.h"
#include "faces/cci/uri.h"

/* As on the original CCI's tcp transport. Its programs post that many operations without expecting CCI_ENOBUFS. */
enum { BUFFER_COUNT = 16384 };

static pthread_mutex_t all_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list all = { &all, &all };

static struct endpoint *endpoint_new(cci_device_t *device)
{
	struct endpoint *endpoint = malloc(sizeof *endpoint);
	if (!endpoint)
		return NULL;
	*endpoint = (struct endpoint){ .visible.device = device, .lock = PTHREAD_MUTEX_INITIALIZER, .os_handle = -1 };
	list_init(&endpoint->connections);
	list_init(&endpoint->regions);
	return endpoint;
}

/* Also frees an endpoint that was only partly opened. */
static void endpoint_free(struct endpoint *endpoint)
{
	if (endpoint->os_handle >= 0)
		close(endpoint->os_handle);
	if (endpoint->core)
		shunt_close(endpoint->core);
	connections_free(endpoint);
	regions_free(endpoint);
	pthread_mutex_destroy(&endpoint->lock);
	free(endpoint->uri);
	free(endpoint);
}

/* Gives the program a duplicate of the core's descriptor, at a low number that select can take. */
static int open_os_handle(struct endpoint *endpoint)
{
	int descriptor = shunt_descriptor(endpoint->core);
	if (descriptor < 0)
		return descriptor;
	endpoint->os_handle = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	return endpoint->os_handle < 0 ? -errno : 0;
}

static int endpoint_open(struct endpoint *endpoint, const char *service, bool with_os_handle)
{
	struct device *device = device_of(endpoint->visible.device);
	int error = uri_listen(device, service, &endpoint->core, &endpoint->uri);
	if (!error)
		error = shunt_set_option(endpoint->core, NULL, SHUNT_PATHS, device->transport->paths);
	if (!error)
		error = shunt_set_option(endpoint->core, NULL, SHUNT_PENDING_MAX, BUFFER_COUNT);
	if (!error)
		error = shunt_set_option(endpoint->core, NULL, SHUNT_HELD_MAX, BUFFER_COUNT);
	return !error && with_os_handle ? open_os_handle(endpoint) : error;
}

static int create(cci_device_t *device, const char *service, cci_endpoint_t **out, cci_os_handle_t *os_handle)
{
	if (!out)
		return CCI_EINVAL;
	if (!device->up)
		return CCI_ENETDOWN;
	struct endpoint *endpoint = endpoint_new(device);
	if (!endpoint)
		return CCI_ENOMEM;
	int error = endpoint_open(endpoint, service, os_handle != NULL);
	if (error) {
		endpoint_free(endpoint);
		return call_status(error);
	}
	pthread_mutex_lock(&all_lock);
	list_append(&all, &endpoint->node);
	pthread_mutex_unlock(&all_lock);
	*out = &endpoint->visible;
	if (os_handle)
		*os_handle = endpoint->os_handle;
	return CCI_SUCCESS;
}

int cci_create_endpoint(cci_device_t *device, int flags, cci_endpoint_t **endpoint, cci_os_handle_t *fd)
{
	cci_device_t *const *devices;
	(void)flags;
	if (device)
		return create(device, NULL, endpoint, fd);
	if (cci_get_devices(&devices) != CCI_SUCCESS || !devices[0] || !devices[0]->up)
		return CCI_ENODEV;
	return create(devices[0], NULL, endpoint, fd);
}

int cci_create_endpoint_at(cci_device_t *device, const char *service, int flags, cci_endpoint_t **endpoint,
                           cci_os_handle_t *fd)
{
	(void)flags;
	return device && service ? create(device, service, endpoint, fd) : CCI_EINVAL;
}

int cci_destroy_endpoint(cci_endpoint_t *endpoint)
{
	if (!endpoint)
		return CCI_EINVAL;
	pthread_mutex_lock(&all_lock);
	list_remove(&endpoint_of(endpoint)->node);
	pthread_mutex_unlock(&all_lock);
	endpoint_free(endpoint_of(endpoint));
	return CCI_SUCCESS;
}

void endpoints_destroy_all(void)
{
	struct list to_free;
	list_init(&to_free);
	pthread_mutex_lock(&all_lock);
	list_append_all(&to_free, &all);
	pthread_mutex_unlock(&all_lock);
	list_for_each(node, &to_free)
		endpoint_free(container_of(node, struct endpoint, node));
}

int cci_arm_os_handle(cci_endpoint_t *endpoint, int flags)
{
	(void)flags;
	return endpoint ? CCI_SUCCESS : CCI_EINVAL;
}
