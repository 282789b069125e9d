/* cci_set_opt and cci_get_opt: translating CCI's options to the core's. */
#include <string.h>

#include "base/bytes.h"
#include "faces/cci/connection.h"
#include "faces/cci/status.h"

static const struct number_option {
	cci_opt_name_t name;
	enum shunt_option option;
	bool of_connection;
} number_options[] = {
	{ CCI_OPT_ENDPT_SEND_TIMEOUT, SHUNT_TIMEOUT_US, false },
	{ CCI_OPT_ENDPT_RECV_BUF_COUNT, SHUNT_HELD_MAX, false },
	{ CCI_OPT_ENDPT_SEND_BUF_COUNT, SHUNT_PENDING_MAX, false },
	{ CCI_OPT_ENDPT_KEEPALIVE_TIMEOUT, SHUNT_KEEPALIVE_US, false },
	{ CCI_OPT_CONN_SEND_TIMEOUT, SHUNT_TIMEOUT_US, true },
	{ CCI_OPT_CONN_KEEPALIVE_TIMEOUT, SHUNT_KEEPALIVE_US, true },
};

struct target {
	shunt_endpoint *endpoint;
	shunt_connection *connection;
	enum shunt_option option;
};

static bool find_target(cci_opt_handle_t *handle, cci_opt_name_t name, struct target *out)
{
	for (size_t i = 0; i < COUNT_OF(number_options); i++) {
		if (number_options[i].name != name)
			continue;
		cci_connection_t *connection = number_options[i].of_connection ? handle : NULL;
		out->endpoint = endpoint_of(connection ? connection->endpoint : handle)->core;
		out->connection = connection ? core_connection(connection) : NULL;
		out->option = number_options[i].option;
		return true;
	}
	return false;
}

static bool is_unreliable_keepalive(cci_opt_handle_t *handle, cci_opt_name_t name)
{
	return name == CCI_OPT_CONN_KEEPALIVE_TIMEOUT && !is_reliable(handle);
}

int cci_set_opt(cci_opt_handle_t *handle, cci_opt_name_t name, const void *val)
{
	struct target target;
	if (!handle || !val || !find_target(handle, name, &target))
		return CCI_EINVAL;
	uint32_t value = *(const uint32_t *)val;
	if (value && is_unreliable_keepalive(handle, name))
		return CCI_EINVAL;
	return call_status(shunt_set_option(target.endpoint, target.connection, target.option, value));
}

static int get_number(cci_opt_handle_t *handle, cci_opt_name_t name, uint32_t *out)
{
	struct target target;
	uint64_t value;
	if (!find_target(handle, name, &target))
		return CCI_EINVAL;
	int error = shunt_get_option(target.endpoint, target.connection, target.option, &value);
	if (!error)
		*out = is_unreliable_keepalive(handle, name) ? 0 : (uint32_t)value;
	return call_status(error);
}

static int get_uri(cci_endpoint_t *endpoint, char **out)
{
	char *copy = strdup(endpoint_of(endpoint)->uri);
	if (!copy)
		return CCI_ENOMEM;
	*out = copy;
	return CCI_SUCCESS;
}

int cci_get_opt(cci_opt_handle_t *handle, cci_opt_name_t name, void *val)
{
	if (!handle || !val)
		return CCI_EINVAL;
	if (name == CCI_OPT_ENDPT_URI)
		return get_uri(handle, val);
	if (name != CCI_OPT_ENDPT_RMA_ALIGN)
		return get_number(handle, name, val);
	*(cci_alignment_t *)val = (cci_alignment_t){ 0 };
	return CCI_SUCCESS;
}
