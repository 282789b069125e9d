#include "faces/cci/devices/device.h"

#include <arpa/inet.h>
#include <shunt.h>
#include <string.h>

#include "base/bytes.h"
#include "faces/cci/devices/number.h"

enum { PRIORITY_MAX = 100 };

/* Each of these may keep `value`, which lasts as long as the device. */
typedef bool setter(struct device *device, const char *value);

static bool set_transport(struct device *device, const char *value)
{
	device->visible.transport = value;
	device->transport = transport_named(value, strlen(value));
	return !value[strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789_-")];
}

static bool set_priority(struct device *device, const char *value)
{
	uint32_t priority;
	if (!whole_number(value, PRIORITY_MAX, &priority))
		return false;
	device->priority = (int)priority;
	return true;
}

/* Any value makes this the default device, even 0, as in CCI. */
static bool set_default(struct device *device, const char *value)
{
	(void)value;
	device->is_default = true;
	return true;
}

static bool set_ip(struct device *device, const char *value)
{
	struct in6_addr bytes;
	int family = strchr(value, ':') ? AF_INET6 : AF_INET;
	if (inet_pton(family, value, &bytes) != 1)
		return false;
	inet_ntop(family, &bytes, device->address, sizeof device->address);
	if (strcmp(device->address, "0.0.0.0") == 0 || strcmp(device->address, "::") == 0)
		device->address[0] = '\0';
	return true;
}

static bool set_interface(struct device *device, const char *value)
{
	device->interface = value;
	return !strchr(value, ' ');
}

static bool set_port(struct device *device, const char *value)
{
	return whole_number(value, UINT16_MAX, &device->port);
}

static bool set_size(struct device *device, const char *value)
{
	uint32_t size;
	if (!whole_number(value, UINT32_MAX, &size) || size == 0)
		return false;
	if (size < device->visible.max_send_size)
		device->visible.max_send_size = size;
	return true;
}

static bool set_path(struct device *device, const char *value)
{
	device->sm_folder = value;
	return true;
}

static bool set_pid(struct device *device, const char *value)
{
	uint32_t pid;
	if (!whole_number(value, UINT32_MAX, &pid))
		return false;
	device->sm_pid = pid;
	return true;
}

static bool set_id(struct device *device, const char *value)
{
	uint32_t id;
	if (!whole_number(value, UINT32_MAX, &id))
		return false;
	device->sm_next_id = id;
	return true;
}

static const struct known_key {
	const char *name;
	setter *set;
	const char *takes;
} known_keys[] = {
	{ "transport", set_transport, "one name, such as tcp, sock, sm, verbs or shunt" },
	{ "priority", set_priority, "a number from 0 to 100" },
	{ "default", set_default, "any value" },
	{ "ip", set_ip, "an IPv4 or IPv6 address" },
	{ "interface", set_interface, "one interface's name" },
	{ "port", set_port, "a number from 0 to 65535" },
	{ "mtu", set_size, "a number of bytes" },
	{ "mss", set_size, "a number of bytes" },
	{ "path", set_path, "a folder" },
	{ "pid", set_pid, "a 32-bit number" },
	{ "id", set_id, "a 32-bit number" },
};

static const struct known_key *key_named(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(known_keys); i++)
		if (strcasecmp(known_keys[i].name, name) == 0)
			return &known_keys[i];
	return NULL;
}

/* In ASCII, whatever the program's locale. */
static void lower(char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (text[i] >= 'A' && text[i] <= 'Z')
			text[i] = (char)(text[i] - 'A' + 'a');
}

/* Appends to conf_argv. Gives the value's copy there, or NULL. */
static char *remember(struct device *device, const char *key, const char *value)
{
	char *setting;
	const char **settings =
		reallocarray((void *)device->visible.conf_argv, device->setting_count + 2, sizeof *settings);
	if (!settings)
		return NULL;
	device->visible.conf_argv = settings;
	if (asprintf(&setting, "%s=%s", key, value) < 0)
		return NULL;
	lower(setting, strlen(key));
	settings[device->setting_count++] = setting;
	settings[device->setting_count] = NULL;
	return setting + strlen(key) + 1;
}

static const char *first_value(const struct device *device, const char *key)
{
	size_t length = strlen(key);
	for (const char *const *setting = device->visible.conf_argv; *setting; setting++)
		if (strncmp(*setting, key, length) == 0 && (*setting)[length] == '=')
			return *setting + length + 1;
	return "";
}

int device_set(struct device *device, const char *key, const char *value, char problem[DEVICE_PROBLEM_MAX])
{
	const struct known_key *known = key_named(key);
	char *kept = remember(device, key, value);
	if (!kept)
		return CCI_ENOMEM;
	if (!known)
		return CCI_SUCCESS; /* an unknown key is the program's own, or another transport's */
	if (known->set == set_transport)
		lower(kept, strlen(kept));
	const char *first = first_value(device, known->name);
	if (strcmp(first, kept) != 0)
		snprintf(problem, DEVICE_PROBLEM_MAX, "this device already has %s = %s; keep one", known->name, first);
	else if (!*kept || !known->set(device, kept))
		snprintf(problem, DEVICE_PROBLEM_MAX, "%s takes %s, not \"%s\"", known->name, known->takes, value);
	else
		return CCI_SUCCESS;
	return CCI_EINVAL;
}

struct device *device_new(const char *name)
{
	struct device *device = malloc(sizeof *device);
	if (!device)
		return NULL;
	*device = (struct device){ .priority = UNSET, .sm_folder = "/tmp/cci/sm", .sm_pid = UNSET };
	device->visible = (struct cci_device){
		.name = strdup(name),
		.info = device->info,
		.conf_argv = calloc(1, sizeof(char *)),
		.max_send_size = SHUNT_MESSAGE_MAX,
		.pci = { UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX },
	};
	if (device->visible.name && device->visible.conf_argv)
		return device;
	free((void *)device->visible.conf_argv);
	free((void *)device->visible.name);
	free(device);
	return NULL;
}

void device_free(struct device *device)
{
	for (size_t i = 0; i < device->setting_count; i++)
		free((void *)device->visible.conf_argv[i]);
	free((void *)device->visible.conf_argv);
	free((void *)device->visible.name);
	free(device);
}
